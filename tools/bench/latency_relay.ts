/** A TCP relay on loopback that adds latency to connections to the API server. It does not terminate TLS. */
import net from "node:net";
import { findFreePort } from "../../tests/support/mod.ts";

export interface Relay extends Disposable {
  readonly server: string;
}

export function startLatencyRelay(server: string, roundTripMs: number): Relay {
  const sockets = new Set<net.Socket>();
  const forward = (from: net.Socket, to: net.Socket) => {
    sockets.add(from);
    from.setNoDelay().on("error", () => {})
      .on("data", (bytes) => setTimeout(() => to.write(bytes), roundTripMs / 2))
      .on("close", () => setTimeout(() => to.destroy(), roundTripMs));
  };
  const port = findFreePort();
  const listener = net.createServer((client) => {
    const upstream = net.connect(Number(new URL(server).port), "127.0.0.1");
    forward(client, upstream);
    forward(upstream, client);
  }).listen(port, "127.0.0.1");
  return {
    server: `https://127.0.0.1:${port}`,
    [Symbol.dispose]() {
      listener.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
