// What the page, its workers and the runtimes' scripts pass to each other.

interface Described {
  name: string;
  /** As NumPy spells it, or "string". */
  dtype: string;
  shape: number[];
}

interface Tensor extends Described {
  data: ArrayBufferView | string[];
}

/** A tensor's place in a body of bytes. */
interface Stored extends Described {
  sample: number;
  offset: number;
  bytes: number;
}

interface Job {
  backend: string;
  /** Null leaves the choice to the runtime. */
  threads: number | null;
  options: Record<string, string>;
  model: string;
  /** Each file of weights: where the model looks for it, and its address. */
  companions: [string, string][];
  outputs: string[];
  /** A tensor's name, and its name in the model's signature. */
  aliases: [string, string][];
}

interface Placement {
  backend: string;
  precision?: string;
  threads?: number;
  device?: string;
}

interface NodeCount {
  delegated: number;
  total: number;
}

interface Model {
  /** From arrays to arrays, so it ends only when a GPU has delivered its results. */
  run(inputs: Tensor[]): Promise<Tensor[]>;
  placement: Placement;
  /** It may load the model again, so it is called outside any timing. */
  countNodes(): Promise<NodeCount | null>;
  release(): Promise<void>;
}

/** What a runtime's script gets. Addresses are relative to the page. */
interface Host {
  /** The address of one of the runtime's scripts, which a visitor would download. */
  script(address: string): string;
  /** The same for a large file, which is fetched only once for all workers. */
  file(address: string): Promise<Blob>;
  /** The name of the WebGPU adapter. Throws a `fallback` if there is none. */
  gpu(): Promise<string>;
  /** What the runtime has printed. */
  log: string[];
  refusal(kind: "fallback" | "declined" | "unsupported", reason: string): Error;
}

/** What a runtime's script exports. `start` does the downloading, and its result the loading. */
interface RuntimeScript {
  start(job: Job, host: Host): Promise<() => Promise<Model>>;
}

interface Turn {
  worker: string;
  sample: number;
  calls: number;
  deadline: number;
}

/** A request from the host. Each command and each op has some of these. */
interface Order extends Turn {
  id: number;
  command: "start" | "ask" | "play" | "stop";
  op: string;
  script: string;
  workers: string[];
  turns: Turn[];
  tensors: Stored[];
  file: string | null;
  job: Job;
  counts_nodes: boolean;
  reset: boolean;
  steps: number;
  count: number;
  frames: number;
  period_ns: number;
  max_bytes: number;
  step_ms: number;
}

interface Reply {
  error?: string;
  reason?: string;
  stage?: string;
  log?: string;
  /** The tab was hidden meanwhile, so no time in it counts. */
  spoiled?: boolean;
  times?: number[];
  wall_ns?: number;
  placement?: Placement;
  nodes?: NodeCount | null;
  files?: string[];
  tensors?: Stored[];
  output_bytes?: number;
  turns?: Reply[];
  body?: Blob;
}

interface RankedRow {
  label: string;
  outcome: string;
  ms: number | null;
  reason: string | null;
}

interface Status {
  number: number;
  text: string;
  done: number | null;
  rows: RankedRow[];
  has_ended: boolean;
}

/** From an image to an input. */
interface ImageInput {
  width: number;
  height: number;
  is_planar: boolean;
  /** The central fraction that is kept. */
  crop: number;
  keeps_proportions: boolean;
  /** For each channel: its weights of red, green and blue, and then what is done to the sum. */
  channels: [number, number, number][];
  scale: number[];
  offset: number[];
}

/** An export's job.json. */
interface Exported {
  job: Job;
  script: string;
  inputs: Described[];
  image: ImageInput | null;
  classes: { output: string; names: string[]; scale: number; zero_point: number } | null;
}
