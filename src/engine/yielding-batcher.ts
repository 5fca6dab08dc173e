import { Contended, type WriteOptions } from "../store/store.js";
import { Batcher, isolating } from "./batcher.js";

/** A batcher whose items may meet a lock that a user's transaction holds. Those leave the batch, and wait alone. */
export class YieldingBatcher<Item> extends Batcher<Item> {
  readonly #write: (items: Item[], options: WriteOptions) => Promise<void>;
  readonly #fail: (item: Item, error: unknown) => void;
  readonly #aside = new Set<Promise<unknown>>();

  constructor(
    write: (items: Item[], options: WriteOptions) => Promise<void>,
    fail: (item: Item, error: unknown) => void,
    weigh: (item: Item) => number,
  ) {
    super((items) => this.#try(items, { impatient: true }), weigh);
    this.#write = write;
    this.#fail = fail;
  }

  #try(items: Item[], options: WriteOptions): Promise<void> {
    const write = async (some: Item[]): Promise<void> => {
      try {
        await this.#write(some, options);
      } catch (error) {
        if (!(error instanceof Contended)) throw error;
        const half = Math.ceil(some.length / 2);
        for (const part of some.length > 1 ? [some.slice(0, half), some.slice(half)] : [some]) {
          const work: Promise<unknown> = this.#try(part, { aside: true, impatient: part.length > 1 }).then(() =>
            this.#aside.delete(work),
          );
          this.#aside.add(work);
        }
      }
    };
    return isolating(items, write, this.#fail);
  }

  override async idle(): Promise<void> {
    do await Promise.all(this.#aside).then(() => super.idle());
    while (this.#aside.size > 0);
  }
}
