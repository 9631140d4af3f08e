/** The list of controllers. Flags, help, RBAC permissions, watches and previews are all derived from it. */
import { type Controller, controller } from "../lib/mod.ts";
import * as globalDns from "./global_dns/mod.ts";
import * as httpproxy from "./httpproxy/mod.ts";
import * as ingressMerge from "./ingress_merge/mod.ts";
import * as ngrok from "./ngrok/mod.ts";
import * as application from "./skiperator/application/mod.ts";
import * as skipjob from "./skiperator/job/mod.ts";
import * as namespace from "./skiperator/namespace/mod.ts";
import * as routing from "./skiperator/routing/mod.ts";

export const registry: readonly Controller[] = [
  controller(httpproxy),
  controller(ingressMerge),
  controller(application),
  controller(routing),
  controller(skipjob),
  // This controller restricts traffic in every namespace, so it runs only if `--controllers` names it.
  controller(namespace, { inAll: "never" }),
  controller(ngrok.tlsEdge),
  controller(ngrok.domain),
  controller(ngrok.ipPolicy),
  controller(globalDns),
];
