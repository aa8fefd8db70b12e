export { BowlineError, type Diagnostic } from "./cli.js";
export { Composition, type CompositionProps } from "./composition.js";
export type { Outputs, RunProps } from "./lifecycle.js";
export { Stack, type FolderProps, type InlineProps, type StackProps } from "./stack.js";
export {
  expression,
  type CompositionNode,
  type Data,
  type ManifestsNode,
  type ReleaseNode,
  type StackFile,
} from "./stack-file.js";
