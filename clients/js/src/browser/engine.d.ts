/** The bindings of `browser/src/lib.rs`. `browser/build` puts the real ones in their place. */
declare module "livelite-engine" {
  export default function load(options: { module_or_path: string }): Promise<unknown>;

  /** What its methods throw has a `code`, unless the engine has panicked. */
  export class Engine {
    static open(folder: string | undefined, isDevice: boolean): Promise<Engine>;
    uplink(): Uplink | undefined;
    receive(client: number, message: string): void;
    disconnect(client: number): void;
    work(): boolean;
    step(): number | undefined;
    send(post: (client: number, message: string) => void): void;
    export(): Uint8Array;
    import(bytes: Uint8Array, wal: Uint8Array | undefined): boolean;
    close(): void;
  }

  export class Uplink {
    take_login(): string | undefined;
    connected(): void;
    receive(messages: string[]): void;
    outgoing(): string[];
    is_holding(): boolean;
    retry(): void;
    disconnected(code: string, message: string): boolean;
    free(): void;
  }
}
