/**
 * Forwards TCP connections into the node's network namespace through a Unix socket. The first two bytes on the socket
 * are the destination port, on the node's loopback interface. Connections are only ever opened from the outside.
 */
import { Buffer } from "node:buffer";

/** Copies data in both directions until either side closes. A failure is reported to the peers as a closed connection. */
async function spliceConnections(source: Deno.Conn, connect: () => Promise<Deno.Conn>): Promise<void> {
  try {
    using _source = source;
    using destination = await connect();
    await Promise.race([source.readable.pipeTo(destination.writable), destination.readable.pipeTo(source.writable)]);
  } catch { /* Both connections are closed. */ }
}

/** Listens on `localPort` of this machine's loopback interface, and forwards to `nodePort`. */
export function forwardPort(socketPath: string, localPort: number, nodePort: number): Disposable {
  const listener = Deno.listen({ hostname: "127.0.0.1", port: localPort });
  (async () => {
    for await (const client of listener) {
      client.setNoDelay(true);
      spliceConnections(client, async () => {
        const socket = await Deno.connect({ transport: "unix", path: socketPath });
        const header = Buffer.alloc(2);
        header.writeUInt16BE(nodePort);
        await socket.write(header);
        return socket;
      });
    }
  })();
  return listener;
}

/** The node's end of `forwardPort`. */
export async function serveRelay(socketPath: string): Promise<void> {
  for await (const socket of Deno.listen({ transport: "unix", path: socketPath })) {
    spliceConnections(socket, async () => {
      const header = Buffer.alloc(2);
      await socket.read(header);
      const server = await Deno.connect({ hostname: "127.0.0.1", port: header.readUInt16BE() });
      server.setNoDelay(true);
      return server;
    });
  }
}
