// From a stack that is written in TypeScript to the files and variables that bowline reads.

import { existsSync } from "node:fs";
import { resolve } from "node:path";

import { Secret } from "alchemy";

/** Values for a chart or a composition. Text stays text, whatever it holds. */
export type Data =
  | string
  | number
  | boolean
  | null
  | undefined
  | Secret<unknown>
  | readonly Data[]
  | { readonly [key: string]: Data };

/** A CEL expression among the data, such as `outputs.db.host`. */
export function expression(cel: string): Data {
  return { [EXPRESSION]: cel };
}

interface Node {
  name: string;
  namespace?: string;
  needs?: string[];
  tags?: string[];
  wave?: number;
  cluster?: Record<string, string>;
  apply?: Record<string, unknown>;
  delete?: Record<string, unknown>;
  verify?: Record<string, unknown>;
}

export interface ReleaseNode extends Node {
  chart: string;
  chartVersion?: string;
  values?: string[];
  inputs?: Record<string, Data>;
  /** Each is an expression in `${…}`, as in a stack file. */
  outputs?: Record<string, string>;
}

export interface ManifestsNode extends Node {
  path: string;
  recursive?: boolean;
  include?: string[];
  exclude?: string[];
  strategy?: "serverSideApply" | "replace" | "skipIfExists" | "fail";
  outputs?: Record<string, string>;
}

export interface CompositionNode extends Node {
  /** A ResourceGraphDefinition: its path or address. */
  definition: string;
  uses?: string[];
  mode?: "direct" | "kro";
  /** In kro mode, let a secret into the instance, which holds it in clear. */
  allowSecretsInSpec?: boolean;
  spec?: Record<string, Data>;
}

/** The keys of `stack.yaml`. Paths start from the working directory. */
export interface StackFile {
  defaults?: Pick<Node, "namespace" | "cluster" | "apply" | "delete" | "verify">;
  repositories?: Record<string, string>;
  releases?: ReleaseNode[];
  manifests?: ManifestsNode[];
  compositions?: CompositionNode[];
}

export interface Written {
  /** By name. None holds a secret value. */
  files: Record<string, string>;
  /** The secret values that the files refer to. */
  env: Record<string, string>;
}

const EXPRESSION = "$bowlineExpression";
const PROVIDER = "alchemy";

export function write(name: string, stack: StackFile): Written {
  const env: Record<string, string> = {};
  const refer = (value: string): string => {
    const variable = `BOWLINE_ALCHEMY_SECRET_${Object.keys(env).length}`;
    env[variable] = value;
    return `secret://${PROVIDER}/${variable}`;
  };
  const document = {
    name,
    defaults: stack.defaults,
    repositories: stack.repositories,
    releases: stack.releases?.map((node) => ({
      ...node,
      chart: node.chart.startsWith(".") || existsSync(node.chart) ? resolve(node.chart) : node.chart,
      values: node.values?.map(locate),
      inputs: encode(node.inputs, refer),
    })),
    manifests: stack.manifests?.map((node) => ({ ...node, path: locate(node.path) })),
    compositions: stack.compositions?.map((node) => ({
      ...node,
      definition: locate(node.definition),
      uses: node.uses?.map(locate),
      spec: encode(node.spec, refer),
    })),
  };
  const providers = { secrets: { providers: { [PROVIDER]: { type: "env" } } } };
  return { files: { "stack.yaml": toYaml(document), ".bowline.yaml": toYaml(providers) }, env };
}

function locate(source: string): string {
  return source.includes("://") || source.startsWith("git:") ? source : resolve(source);
}

/** `refer` gives the reference that stands for a secret text. */
function encode(data: unknown, refer: (value: string) => string, isSecret = false): unknown {
  if (data instanceof Secret) return encode(data.unencrypted, refer, true);
  if (data === null || data === undefined || data === "") return data;
  if (typeof data === "string") {
    // Text that looks like a reference would be resolved, but what a reference resolves to is left alone.
    if (isSecret || data.startsWith("secret://")) return refer(data);
    const prefix = /^literal:\/\/|secret:\/\/|ref\+/.test(data) ? "literal://" : "";
    return prefix + data.replaceAll("${", () => '${"${"}');
  }
  if (Array.isArray(data)) return data.map((item: unknown) => encode(item, refer, isSecret));
  if (typeof data !== "object") {
    if (isSecret) throw new TypeError(`a secret must be text, but this one holds a ${typeof data}`);
    return data;
  }
  if (data instanceof Date) return data;
  if (EXPRESSION in data) return `\${${String(data[EXPRESSION])}}`;
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => [key, encode(value, refer, isSecret)]),
  );
}

/** JSON is YAML, once the characters that YAML forbids or takes for line ends are escaped. */
function toYaml(document: object): string {
  const checked = (key: string, value: unknown): unknown => {
    if (value instanceof Secret)
      throw new TypeError(`\`${key}\` is a secret, which only \`inputs\` and \`spec\` take`);
    if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`\`${key}\` is ${value}`);
    return value;
  };
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return (
    JSON.stringify(document, checked, 2).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escape) +
    "\n"
  );
}
