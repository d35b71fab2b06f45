// What the console keeps in this browser: remembered signing keys, and earlier releases' labels.

const VERSION = 1;
let opened;

function open() {
  const request = indexedDB.open("handrail", VERSION);
  request.onupgradeneeded = () =>
    ["keys", "labels"].forEach((name) => request.result.createObjectStore(name));
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

function store(name) {
  async function run(mode, act) {
    const transaction = (await (opened ??= open())).transaction(name, mode);
    const request = act(transaction.objectStore(name));
    // Other tabs are told, and the page may reload, as soon as this settles.
    return new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = () => reject(transaction.error);
    });
  }
  return {
    get: (key) => run("readonly", (table) => table.get(key)),
    all: () => run("readonly", (table) => table.getAll()),
    /** Fails with a ConstraintError rather than replace what is there. */
    add: (key, value) => run("readwrite", (table) => table.add(value, key)),
    remove: (key) => run("readwrite", (table) => table.delete(key)),
    clear: () => run("readwrite", (table) => table.clear()),
  };
}

export const storedKeys = store("keys");
export const storedLabels = store("labels");
