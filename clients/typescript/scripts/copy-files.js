// The package takes its schemas and its licence from the repository, where each is kept once.
import { copyFileSync, mkdirSync, readdirSync } from "node:fs";

mkdirSync("dist/schemas", { recursive: true });
for (const folder of ["../../schemas", "../../schemas/earlier"]) {
  for (const name of readdirSync(folder)) {
    if (/^handrail\.(Decision|DeadLetter)\./.test(name)) {
      copyFileSync(`${folder}/${name}`, `dist/schemas/${name}`);
    }
  }
}
copyFileSync("../../LICENSE", "dist/LICENSE");
