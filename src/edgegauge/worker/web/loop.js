// The one timing loop in a browser. A call goes from arrays to arrays.

// A group of calls lasts this many steps of the timer, so that rounding costs at most 1%.
const STEPS_IN_A_GROUP = 100;
const MAX_GROUP_MS = 100;

/** @param {number} ms */
export const toNs = (ms) => Math.max(1, Math.round(ms * 1e6));

export class Loop {
  /** @type {Tensor[]} */
  outputs = [];
  #group = 1;

  /** @param {Model} model */
  constructor(model) {
    this.model = model;
  }

  /**
   * @param {Tensor[]} inputs
   * @returns {Promise<number>} The milliseconds for all the calls.
   */
  async time(inputs, calls = 1) {
    const start = performance.now();
    for (let call = 0; call < calls; call++) this.outputs = await this.model.run(inputs);
    return performance.now() - start;
  }

  /**
   * Calls that are short beside the timer's step are timed together, and each gets their mean.
   * @param {Tensor[]} inputs
   * @param {number} calls
   * @param {number} stepMs
   */
  async timeCalls(inputs, calls, stepMs) {
    const wanted = Math.min(STEPS_IN_A_GROUP * stepMs, Math.max(MAX_GROUP_MS, 10 * stepMs));
    const times = [];
    // The host drops a turn's first calls, whose caches are cold. A group would spread them.
    if (this.#group > 1) await this.time(inputs, this.#group);
    while (times.length < calls) {
      const count = this.#group;
      const ms = await this.time(inputs, count);
      this.#group = Math.ceil((count * wanted) / Math.max(ms, stepMs));
      if (ms < wanted / 2) continue;
      for (let n = 0; n < count && times.length < calls; n++) times.push(toNs(ms / count));
    }
    return times;
  }

  /**
   * One call for each frame, skipping those that a newer one has overtaken.
   * @param {Tensor[][]} samples
   * @param {number} frames
   * @param {number} periodMs
   * @returns {Promise<number[]>} Of each call: its frame, its time, and that since the frame came.
   */
  async timePaced(samples, frames, periodMs) {
    const origin = performance.now();
    /** @param {number} frame */
    const waitFor = async (frame) => {
      const left = () => origin + frame * periodMs - performance.now();
      while (left() > 0) await new Promise((resolve) => setTimeout(resolve, Math.ceil(left())));
    };
    const calls = [];
    for (let frame = 0; frame < frames; ) {
      await waitFor(frame);
      const ms = await this.time(samples[frame % samples.length]);
      const done = performance.now() - origin;
      calls.push(frame, toNs(ms), toNs(done - frame * periodMs));
      frame = Math.max(frame + 1, Math.floor(done / periodMs));
    }
    await waitFor(frames);
    return calls;
  }
}
