// Applying and deleting a stack for an Alchemy resource.

import { createHash } from "node:crypto";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";

import { Secret, type Scope } from "alchemy";

import { describe, query, run, type Event, type Invocation } from "./cli.js";
import { write, type Data, type StackFile } from "./stack-file.js";

/** How bowline is run. */
export interface RunProps {
  /** By default `KUBECONFIG`, or `~/.kube/config`. */
  kubeconfig?: string;
  /** By default the kubeconfig's current one. */
  context?: string;
  /** Further variables, for secret providers and hooks. */
  env?: Record<string, string | Secret>;
  /** Lets an update or a destroy delete claims, CRDs, Namespaces and adopted objects. */
  allowDestroy?: boolean;
}

/** By name. A secret one is an Alchemy `Secret`. */
export type Outputs = Record<string, Data>;

/** What a handler's context has in every phase. */
export interface Owner {
  id: string;
  quiet: boolean;
  scope: Scope;
}

/** A stack on disk, and the way to run it. */
export class Deployment {
  private constructor(
    private readonly owner: Owner,
    private readonly props: RunProps,
    private readonly invocation: Invocation,
    /** The folder, if it was written here. */
    private readonly generated?: string,
  ) {}

  static inFolder(owner: Owner, props: RunProps, path: string, profile?: string): Deployment {
    return new Deployment(owner, props, invocation(props, { config: path, profile }));
  }

  static async generate(owner: Owner, props: RunProps, stack: StackFile): Promise<Deployment> {
    const name = physicalName(owner);
    const folder = join(owner.scope.dotAlchemy, "bowline", name);
    const { files, env } = write(name, stack);
    await mkdir(folder, { recursive: true });
    await Promise.all(Object.entries(files).map(([file, text]) => writeFile(join(folder, file), text)));
    const withSecrets = { ...props, env: { ...props.env, ...env } };
    return new Deployment(owner, props, invocation(withSecrets, { config: folder }), folder);
  }

  /** Gives the outputs by the id of their node. */
  async apply(prune: boolean): Promise<Record<string, Outputs>> {
    const switches = [...(prune ? ["--prune"] : []), ...(this.props.allowDestroy ? ["--allow-destroy"] : [])];
    const events = await this.run(["apply", ...switches]);
    if (!events.some((event) => event.type === "node-outputs")) return {};
    type Marked = Record<string, Record<string, { value: Data; secret: boolean }>>;
    const nodes = await query<Marked>(this.invocation, ["outputs", "--reveal"]);
    return mapValues(nodes, (outputs) =>
      mapValues(outputs, ({ value, secret }) => (secret ? new Secret(value) : value)),
    );
  }

  async delete(): Promise<void> {
    await this.run(["delete", this.props.allowDestroy ? "--yes" : "--delete-confirm-threshold=0"]);
    if (this.generated) await rm(this.generated, { recursive: true, force: true });
  }

  private run(command: string[]): Promise<Event[]> {
    const { logger } = this.owner.scope;
    return run(this.invocation, command, ({ type, node, outcome, warning }) => {
      if (warning) logger.warn(`${node ?? this.owner.id}: ${describe(warning)}`);
      if (type === "node-succeeded" && !this.owner.quiet) logger.log(`${node} ${outcome?.result}`);
    });
  }
}

/**
 * A DNS label that follows from the app, the stage, the scopes and the id alone. The digest keeps apart those that
 * would read the same.
 */
export function physicalName({ id, scope }: Owner): string {
  const [app, stage, ...scopes] = scope.chain;
  const words = [app, ...scopes, id, stage]
    .join("-")
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-");
  const digest = createHash("sha256")
    .update(JSON.stringify([...scope.chain, id]))
    .digest("hex");
  return `${words.slice(0, 40)}-${digest.slice(0, 8)}`.replace(/-+/g, "-").replace(/^-/, "");
}

function invocation(
  { kubeconfig, context, env = {} }: RunProps,
  stack: Record<string, string | undefined>,
): Invocation {
  const given = Object.entries({ ...stack, kubeconfig, context }).filter(([, value]) => value !== undefined);
  const own = mapValues(env, (value) => Secret.unwrap(value));
  // The error of `spawn` would quote the value.
  if (Object.values(own).some((value) => typeof value === "string" && value.includes("\0"))) {
    throw new TypeError("a secret or a variable holds a NUL character, which no variable can carry");
  }
  // The props alone say what is deployed, and what may be destroyed.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(BOWLINE|TORQUE)_(STACK_|YES$)/.test(name),
  );
  return {
    binary: process.env.BOWLINE_BIN || "bowline",
    flags: given.map(([flag, value]) => `--${flag}=${value}`),
    env: { ...Object.fromEntries(inherited), ...own },
  };
}

function mapValues<A, B>(record: Record<string, A>, change: (value: A) => B): Record<string, B> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value)]));
}
