// Makes bundle.js, and LICENSES.txt with the licence of each package that went into it.
import {readFileSync, writeFileSync} from "node:fs";
import {build} from "esbuild";

const {metafile} = await build({
  entryPoints: ["editor.js"], outfile: "bundle.js", bundle: true, minify: true, format: "esm",
  loader: {".css": "text"}, metafile: true,
  banner: {js: "// Built from editor.js. It contains CodeMirror: see LICENSES.txt."},
});
const folders = Object.keys(metafile.inputs).map((path) => path.match(/^node_modules\/(@[^/]+\/)?[^/]+/));
const byText = new Map();
for (const folder of new Set(folders.filter(Boolean).map(([folder]) => folder).sort())) {
  const {name, version} = JSON.parse(readFileSync(`${folder}/package.json`));
  const text = readFileSync(`${folder}/LICENSE`, "utf8");
  byText.set(text, [...(byText.get(text) ?? []), `${name} ${version}`]);
}
writeFileSync("LICENSES.txt", [...byText].map(([text, names]) => `${names.join("\n")}\n\n${text}`).join("\n\n"));
