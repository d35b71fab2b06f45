/** The package as a user gets it: packed, and installed outside the checkout. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { KEY_FILE, ROOT } from "./stack.js";

const PACKAGE = fileURLToPath(new URL("clients/typescript/", ROOT));

// The manual's first example is lineageguard's quickstart: a source with a guardrail, a sequence of
// agents, a tool that needs approval, a blocked handoff with its recovery, and a reset.
test("the manual's examples compile and run on the installed package", (t) => {
  const folder = mkdtempSync(join(tmpdir(), "handrail-"));
  t.after(() => {
    rmSync(folder, { recursive: true });
  });
  const run = (command: string, ...words: string[]) =>
    execFileSync(command, words, { cwd: folder, encoding: "utf8", timeout: 180_000 });
  const quietly = ["--ignore-scripts", "--loglevel=error"];
  const tarball = run("npm", "pack", PACKAGE, ...quietly).trim();
  writeFileSync(join(folder, "package.json"), '{"type": "module"}');
  run("npm", "install", `./${tarball}`, "--prefer-offline", "--no-audit", "--no-fund", ...quietly);

  const page = readFileSync(new URL("docs/typescript.md", ROOT), "utf8");
  const examples = [...page.matchAll(/^```ts\n(.*?)^```/gms)]
    .map(([, code = ""]) => code)
    .filter((code) => !code.includes("handrail/ai"));
  writeFileSync(join(folder, "main.ts"), examples.join("\n"));
  copyFileSync(KEY_FILE, join(folder, "ops.key"));
  const types = ["--typeRoots", join(PACKAGE, "node_modules/@types"), "--types", "node"];
  const compiler = join(PACKAGE, "node_modules/.bin/tsc");
  run(compiler, "main.ts", "--strict", "--module", "nodenext", "--target", "es2022", ...types);
  assert.equal(run("node", "main.js"), /^```text\n(.*?)^```/ms.exec(page)?.[1]);
});
