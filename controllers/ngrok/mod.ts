/** The controllers for the ngrok operator's TLSEdge, Domain and IPPolicy. They share one account and run as `ngrok`. */
export * as domain from "./domain/mod.ts";
export * as ipPolicy from "./ip_policy/mod.ts";
export * as tlsEdge from "./tls_edge/mod.ts";
