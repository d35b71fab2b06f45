// What has been typed or opened in the playground, kept for as long as the tab lasts.

const [FORM, FILE] = ["handrail.playground", "handrail.playground-file"];

/** False if the browser has no room for it. */
function keep(name, value) {
  try {
    sessionStorage.removeItem(name);
    if (value) sessionStorage.setItem(name, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

export const keepForm = (form) => keep(FORM, form);

/** `file` is a File, or null. One that is not UTF-8 cannot be checked, and so is not kept. */
export async function keepFile(file) {
  const decoded = (bytes) => new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  const text = await file
    ?.arrayBuffer()
    .then(decoded)
    .catch(() => null);
  return keep(FILE, text && { name: file.name, text });
}

export function keptDraft() {
  const [form, file] = [FORM, FILE].map((name) => JSON.parse(sessionStorage.getItem(name)));
  return { form, file: file && new File([file.text], file.name) };
}
