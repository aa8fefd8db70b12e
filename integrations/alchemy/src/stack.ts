import { Resource, type Context } from "alchemy";

import { Deployment, physicalName, type Outputs, type RunProps } from "./lifecycle.js";
import type { StackFile } from "./stack-file.js";

/** A stack that has files of its own. */
export interface FolderProps extends RunProps {
  /** The folder that holds `stack.yaml`. */
  path: string;
  profile?: string;
  /** Deletes the nodes that have left the files. The stack needs a `name`. */
  prune?: boolean;
}

/** A stack that is written here. Nodes that leave it are deleted. */
export type InlineProps = RunProps & StackFile;

export type StackProps = FolderProps | InlineProps;

export interface Stack {
  /** The same on every run and every machine. */
  id: string;
  /** By the name of their node, or by its full id where several nodes have that name. */
  outputs: Record<string, Outputs>;
}

/**
 * A bowline stack. It is applied on every run, since its files and the cluster can change while the props do not,
 * and an unchanged stack writes nothing.
 */
export const Stack = Resource(
  "bowline::Stack",
  { alwaysUpdate: true },
  async function (this: Context<Stack>, _id: string, props: StackProps): Promise<Stack> {
    // Alchemy stores the props before it calls this, so refusing them again would block every destroy.
    if (this.phase !== "delete") refuseMixed(props);
    const deployment =
      "path" in props
        ? Deployment.inFolder(this, props, props.path, props.profile)
        : await Deployment.generate(this, props, props);
    if (this.phase === "delete") {
      await deployment.delete();
      return this.destroy();
    }
    const outputs = await deployment.apply(!("path" in props) || props.prune === true);
    return { id: physicalName(this), outputs: byName(outputs) };
  },
);

/** The union of the props lets the compiler pass a key of the other kind of stack. */
function refuseMixed(props: StackProps): void {
  const [foreign, kind] =
    "path" in props
      ? [["defaults", "repositories", "releases", "manifests", "compositions"], "with"]
      : [["profile", "prune"], "without"];
  const key = foreign.find((key) => key in props);
  if (key) throw new TypeError(`a stack ${kind} a \`path\` takes no \`${key}\``);
}

function byName(byId: Record<string, Outputs>): Record<string, Outputs> {
  const nameOf = (id: string): string => id.slice(id.lastIndexOf("/") + 1);
  const names = Object.keys(byId).map(nameOf);
  const keyOf = (id: string): string =>
    names.indexOf(nameOf(id)) === names.lastIndexOf(nameOf(id)) ? nameOf(id) : id;
  return Object.fromEntries(Object.entries(byId).map(([id, outputs]) => [keyOf(id), outputs]));
}
