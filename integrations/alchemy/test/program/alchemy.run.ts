// The program that the test deploys. Variables stand for the edits that a user would make between runs.

import { writeFile } from "node:fs/promises";

import alchemy, { Secret } from "alchemy";
import { File } from "alchemy/fs";

import { Composition, expression, Stack, type ReleaseNode } from "../../src/index.js";

const { TEXT = "", PASSWORD, EXTRA_CHART } = process.env;
const here = (path: string): string => new URL(path, import.meta.url).pathname;

const app = await alchemy("shop", { stage: "test", password: "for the state", noTrack: true });
const note = await File("note", { path: "note.txt", content: TEXT });

const db: ReleaseNode = {
  name: "db",
  chart: here("chart"),
  inputs: { value: alchemy.secret(PASSWORD), text: note.content },
  outputs: {
    text: '${object("ConfigMap", "db").data.text}',
    password: '${string(object("Secret", "db").data.value)}',
  },
};
const extra = EXTRA_CHART
  ? [
      {
        name: "extra",
        chart: here(EXTRA_CHART),
        inputs: { value: "secret://x/y", text: expression("outputs.db.text") },
      },
    ]
  : [];
const data = await Stack("data", { releases: [db, ...extra] });
const { text, password } = data.outputs.db ?? {};
if (typeof text !== "string" || !(password instanceof Secret)) throw new Error("the outputs are missing");

const site = await Composition("site", { definition: here("site.rgd.yaml"), spec: { greeting: text } });
await Stack("folder", { path: "folder", env: { PASSWORD: password } });

await writeFile("result.json", JSON.stringify({ ids: [data.id, site.id], status: site.status }));
await app.finalize();
