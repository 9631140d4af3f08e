/**
 * The floor is the benchmark's lower bound: a minimal client, in its own process, that only sends prepared writes.
 *
 * It uses the requests that cost the server least: a POST for a new object and a merge patch for an existing one,
 * without field validation and with only metadata in the response.
 *
 * Its argument is the path of a JSON `FloorJob`. It prints the time of its first request, and keeps running after the
 * last, so that it can be measured in the same way as a controller.
 */
export interface FloorRequest {
  method: "POST" | "PATCH";
  path: string;
  body: string;
}

export interface FloorSettings {
  concurrency: number;
  http2: boolean;
}

export interface FloorJob extends FloorSettings {
  server: string;
  authority: string;
  token: string;
  requests: FloorRequest[];
}

if (import.meta.main) {
  const { server, authority, token, requests, concurrency, http2 }: FloorJob = JSON.parse(
    await Deno.readTextFile(Deno.args[0]!),
  );
  const client = Deno.createHttpClient({ caCerts: [authority], http1: !http2, http2 });
  const headers = {
    authorization: `Bearer ${token}`,
    accept: "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
  };
  const pending = requests.values();
  console.log(performance.timeOrigin + performance.now());
  await Promise.all(Array.from({ length: concurrency }, async () => {
    for (const { method, path, body } of pending) {
      const type = method === "POST" ? "application/json" : "application/merge-patch+json";
      const response = await fetch(server + path, {
        method,
        headers: { ...headers, "content-type": type },
        body,
        client,
      });
      const responseBody = await response.text();
      if (!response.ok) throw new Error(`Cannot write ${path}: ${responseBody}`);
    }
  }));
  setInterval(() => {}, 60_000);
}
