import { Resource, type Context } from "alchemy";

import { Deployment, physicalName, type Outputs, type RunProps } from "./lifecycle.js";
import type { CompositionNode } from "./stack-file.js";

export interface CompositionProps
  extends
    RunProps,
    Pick<CompositionNode, "definition" | "uses" | "mode" | "allowSecretsInSpec" | "spec" | "namespace" | "apply"> {
  /** The instance's name. By default the resource's `id`. */
  name?: string;
}

export interface Composition {
  /** The same on every run and every machine. */
  id: string;
  name: string;
  /** The fields of the definition's `status`. */
  status: Outputs;
}

/** One instance of a ResourceGraphDefinition. As a `Stack` is, it is applied on every run. */
export const Composition = Resource(
  "bowline::Composition",
  { alwaysUpdate: true },
  async function (this: Context<Composition>, _id: string, props: CompositionProps): Promise<Composition> {
    const id = physicalName(this);
    const { name = id, definition, uses, mode, allowSecretsInSpec, spec, namespace, apply } = props;
    const node = { name, definition, uses, mode, allowSecretsInSpec, spec, namespace, apply };
    const deployment = await Deployment.generate(this, props, { compositions: [node] });
    if (this.phase === "delete") {
      await deployment.delete();
      return this.destroy();
    }
    const [status = {}] = Object.values(await deployment.apply(true));
    return { id, name, status };
  },
);
