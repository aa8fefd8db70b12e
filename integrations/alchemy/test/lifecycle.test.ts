// A real Alchemy program against a real control plane.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

const program = join(import.meta.dirname, "program");
const binary = process.env.BOWLINE_BIN ?? join(import.meta.dirname, "../../../target/debug/bowline");
const AWKWARD = 'a ${b} "c": $& \u2028 #d';

test("a program creates, updates and destroys stacks and a composition", (context) => {
  const cwd = mkdtempSync(join(tmpdir(), "bowline-alchemy-"));
  cpSync(program, cwd, { recursive: true });
  const env: NodeJS.ProcessEnv = {
    ...process.env,
    ALCHEMY_CI_STATE_STORE_CHECK: "false",
    BOWLINE_BIN: binary,
    BOWLINE_SANDBOX_DIR: join(cwd, "sandboxes"),
    DO_NOT_TRACK: "1",
  };
  const output = (file: string, ...words: string[]): string =>
    execFileSync(file, words, { cwd, env, encoding: "utf8", stdio: "pipe" }).trim();
  context.after(() => {
    output(binary, "sandbox", "down");
    rmSync(cwd, { recursive: true });
  });
  env.KUBECONFIG = output(binary, "sandbox", "up");

  const deploy = (variables: Record<string, string>, flags: string[] = [], status = 0): string => {
    const words = ["--import", import.meta.resolve("tsx"), join(program, "alchemy.run.ts"), ...flags];
    const run = spawnSync(process.execPath, words, { cwd, env: { ...env, ...variables }, encoding: "utf8" });
    const printed = run.stdout + run.stderr;
    assert.equal(run.status, status, printed);
    assert.doesNotMatch(printed, /hunter/);
    return printed;
  };
  type Item = { metadata: { name: string; resourceVersion: string }; data: Record<string, string> };
  const list = (kind: string): Item[] =>
    (JSON.parse(output("kubectl", "get", kind, "--output=json")) as { items: Item[] }).items.filter(
      (item) => item.metadata.name !== "kube-root-ca.crt",
    );
  const texts = (): Record<string, string | undefined> =>
    Object.fromEntries(
      list("configmaps").map(({ metadata, data }) => [metadata.name, data.text ?? data.greeting]),
    );
  const secret = (name: string): string =>
    atob(output("kubectl", "get", "secret", name, "-o", "jsonpath={.data.value}"));
  const result = () =>
    JSON.parse(readFileSync(join(cwd, "result.json"), "utf8")) as {
      ids: string[];
      status: Record<string, unknown>;
    };

  const first = { TEXT: AWKWARD, PASSWORD: "hunter-one", EXTRA_CHART: "chart" };
  deploy(first);
  const site = "shop-site-test-9769fcc8";
  assert.deepEqual(result().ids, ["shop-data-test-6b1ac2b1", site]);
  assert.equal(result().status.greeting, AWKWARD);
  assert.deepEqual(texts(), { db: AWKWARD, extra: AWKWARD, "from-folder": "folder", [site]: AWKWARD });
  assert.deepEqual(["db", "from-folder", "extra"].map(secret), ["hunter-one", "hunter-one", "secret://x/y"]);
  for (const entry of readdirSync(join(cwd, ".alchemy"), { recursive: true, withFileTypes: true })) {
    if (entry.isFile())
      assert.doesNotMatch(readFileSync(join(entry.parentPath, entry.name), "latin1"), /hunter/);
  }

  const before = list("configmaps,secrets");
  deploy(first);
  assert.deepEqual(list("configmaps,secrets"), before);

  assert.match(
    deploy({ ...first, EXTRA_CHART: "absent" }, [], 1),
    /bowline apply failed:\n.*the chart .*absent` was not found/,
  );

  deploy({ TEXT: "second", PASSWORD: "hunter-two" });
  assert.deepEqual(texts(), { db: "second", "from-folder": "folder", [site]: "second" });
  assert.deepEqual(["db", "from-folder"].map(secret), ["hunter-two", "hunter-two"]);

  deploy({}, ["--destroy"]);
  assert.deepEqual(list("configmaps,secrets"), []);
});
