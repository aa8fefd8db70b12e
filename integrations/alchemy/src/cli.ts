// Running the `bowline` command, and reading its JSON.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

/** An error or a warning, as bowline reports it. Secrets in it are masked. */
export interface Diagnostic {
  message: string;
  location?: { file: string; line?: number };
  causes?: string[];
  notes?: string[];
  hint?: string;
}

/** The fields of bowline's events that are read here. */
export interface Event {
  type: string;
  node?: string | null;
  outcome?: { result: string };
  error?: Diagnostic | null;
  errors?: Diagnostic[];
  warning?: Diagnostic;
  retryInMs?: number | null;
}

export class BowlineError extends Error {
  override readonly name = "BowlineError";

  constructor(
    message: string,
    readonly diagnostics: Diagnostic[] = [],
  ) {
    super(message);
  }
}

export interface Invocation {
  binary: string;
  /** Those that every command gets. */
  flags: string[];
  env: NodeJS.ProcessEnv;
}

/** Runs `apply` or `delete`, and gives its events. */
export async function run(
  invocation: Invocation,
  command: string[],
  onEvent: (event: Event) => void,
): Promise<Event[]> {
  const events: Event[] = [];
  const failure = await execute(invocation, command, (line) => {
    const event = parse<Event>(line);
    events.push(event);
    onEvent(event);
  });
  if (failure === undefined) return events;
  const diagnostics = events.flatMap(errorsOf);
  const reasons = diagnostics.length > 0 ? diagnostics.map(describe).join("\n") : failure;
  throw new BowlineError(`bowline ${command[0]} failed:\n${reasons}`, diagnostics);
}

/** Runs a command that prints one document. */
export async function query<T>(invocation: Invocation, command: string[]): Promise<T> {
  const lines: string[] = [];
  const failure = await execute(invocation, command, (line) => lines.push(line));
  if (failure !== undefined) throw new BowlineError(`bowline ${command[0]} failed:\n${failure}`);
  return parse(lines.join("\n"));
}

export function describe({ message, location, causes = [], notes = [], hint }: Diagnostic): string {
  const place = location ? [[location.file, location.line].filter(Boolean).join(":")] : [];
  const inProps = hint?.replace(/--yes|--allow-destroy/, "`allowDestroy: true`");
  const advice = [...notes.map((note) => `note: ${note}`), ...(inProps ? [`hint: ${inProps}`] : [])];
  return [[...place, message, ...causes].join(": "), ...advice].join("\n  ");
}

function errorsOf({ type, node, error, errors = [], retryInMs }: Event): Diagnostic[] {
  if (type === "run-refused") return errors;
  if (type === "run-finished" && error) return [error];
  const isFinal = type === "node-failed" && typeof retryInMs !== "number";
  return isFinal && error ? [{ ...error, message: `${node}: ${error.message}` }] : [];
}

/** The error of `JSON.parse` would quote the text, which may hold revealed outputs. */
function parse<T>(json: string): T {
  try {
    return JSON.parse(json) as T;
  } catch {
    throw new BowlineError("bowline printed something other than JSON");
  }
}

/** Says why the command failed, if it did. */
async function execute(
  { binary, flags, env }: Invocation,
  command: string[],
  onLine: (line: string) => void,
): Promise<string | undefined> {
  const child = spawn(binary, [...command, ...flags, "--output=json"], {
    env,
    stdio: ["ignore", "pipe", "pipe"],
  });
  try {
    await once(child, "spawn");
  } catch (cause) {
    throw new BowlineError(`cannot run ${binary} (${String(cause)}); install bowline, or set BOWLINE_BIN`);
  }
  const [closed, complaints] = [once(child, "close"), text(child.stderr)];
  try {
    for await (const line of createInterface({ input: child.stdout })) onLine(line);
  } catch (error) {
    child.kill();
    throw error;
  }
  await closed;
  if (child.exitCode === 0) return undefined;
  return (await complaints).trim() || `it ended with ${child.signalCode ?? `exit code ${child.exitCode}`}`;
}
