// What the console keeps in this browser: a remembered signing key, and labels.

const VERSION = 1;
let opened;

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

function open() {
  const request = indexedDB.open("handrail", VERSION);
  request.onupgradeneeded = () =>
    ["keys", "labels"].forEach((name) => request.result.createObjectStore(name));
  return settled(request);
}

function store(name) {
  const run = async (mode, act) =>
    settled(act((await (opened ??= open())).transaction(name, mode).objectStore(name)));
  return {
    get: (key) => run("readonly", (table) => table.get(key)),
    all: () => run("readonly", (table) => table.getAll()),
    put: (key, value) => run("readwrite", (table) => table.put(value, key)),
    remove: (key) => run("readwrite", (table) => table.delete(key)),
  };
}

export const storedKeys = store("keys");
export const storedLabels = store("labels");
