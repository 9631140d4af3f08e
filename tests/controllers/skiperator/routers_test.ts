/** The weights of a route's backends, and the statuses that stop an object from blocking a host. */
import type { SkiperatorObject } from "../../../controllers/skiperator/api/kinds.ts";
import { DEFAULT_PROFILE } from "../../../controllers/skiperator/compat/profiles.ts";
import {
  type Backend,
  isReportedInvalid,
  planRouting,
  resolveRouting,
} from "../../../controllers/skiperator/routers/mod.ts";
import { sharedOptions } from "../../../controllers/skiperator/watch.ts";
import { createFieldError } from "../../../lib/schema/mod.ts";
import assert from "../../support/assert.ts";
import type { Json } from "../../support/mod.ts";

const EMPTY_CACHE: Json = {
  get() {},
  load() {},
  list: () => [],
  find: () => [],
  listOwned: () => [],
  isServed: () => false,
};

/** Returns the spec of the first route object that `router` generates for one route with `backends`. */
async function renderRoute(router: string, backends: Backend[]): Promise<Json> {
  const flags: Json = { routing: [router], gateway: ["edge/public"] };
  const settings = Object.fromEntries(
    Object.entries(sharedOptions.options).map(([key, option]) => [key, option.parse(flags[key] ?? [], "flag")]),
  );
  const metadata = { namespace: "shop", name: "web" };
  const config: Json = {
    ...metadata,
    object: { kind: "Application", metadata },
    settings,
    cluster: { internalDomains: [] },
    profile: DEFAULT_PROFILE,
    spec: {},
    hosts: [{ name: "shop.example.com", isInternal: false }],
    routes: [{ name: "main", field: "spec.routes[0]", path: "/", backends }],
    guardRoutes: [],
  };
  const model = await resolveRouting(config, "Legacy", { cache: EMPTY_CACHE, hosts: {} as Json, now: 0 });
  const route = planRouting(model, EMPTY_CACHE).children.find(({ kind }) => /^(HTTP|Virtual|Ingress)/.test(kind.kind));
  return JSON.parse(JSON.stringify(route?.object)).spec;
}

const STABLE = { service: "web", port: 80, weight: 9 };
const CANARY = { service: "web-canary", port: 80 };

Deno.test("each of several backends has a weight, and a sole backend has none", async () => {
  const backendGetters: Record<string, (spec: Json) => Json[]> = {
    "istio": (spec) => spec.http[0].route,
    "gateway": (spec) => spec.rules[0].backendRefs,
    "listener-sets": (spec) => spec.rules[0].backendRefs,
    "contour": (spec) => spec.routes[0].services,
  };
  for (const [router, getBackends] of Object.entries(backendGetters)) {
    const getWeights = async (backends: Backend[]) =>
      getBackends(await renderRoute(router, backends)).map(({ weight }) => weight);
    assert.deepEqual(await getWeights([STABLE]), [undefined], router);
    assert.deepEqual(await getWeights([STABLE, CANARY]), [9, 1], router);
    assert.deepEqual(await getWeights([STABLE, { ...CANARY, weight: 0 }]), [9, 0], router);
  }
});

Deno.test("a plain Ingress rejects several backends", async () => {
  await assert.rejects(renderRoute("ingress", [STABLE, CANARY]), /an Ingress has no weights/);
});

const ERROR = { status: "Error", message: "spec.port is taken by any wording" };
const SYNCED = { status: "Synced", message: "" };
const buildObject = (status: Json): SkiperatorObject => ({ status } as Json);

Deno.test("under a CRD with conditions, the reason of Ready decides whether an object is invalid", () => {
  const isInvalid = (reason: string, subresources = {}) =>
    isReportedInvalid(buildObject({ summary: ERROR, subresources, conditions: [{ type: "Ready", reason }] }));
  for (const reason of ["InvalidApplication", "InvalidRouting", "UnknownField", "MeshRequired", "InvalidConfig"]) {
    assert(isInvalid(reason), reason);
  }
  for (const reason of ["HostConflict", "ReconcileEndFail", "ProcessorFailure", "ControllerFault", "KindMissing"]) {
    assert(!isInvalid(reason), reason);
  }
  assert(!isInvalid("MeshRequired", { "Service[web]": ERROR }));
});

Deno.test("under Skiperator 1's CRD, the entries and the validation decide whether an object is invalid", () => {
  const isInvalid = (controllers: Json, validate = () => {}, application = ERROR) =>
    isReportedInvalid(buildObject({ application, controllers }), validate);
  const failValidation = () => {
    throw createFieldError("spec.port", 0, "is not a port");
  };
  assert(isInvalid({ Deployment: ERROR }));
  assert(isInvalid({ Deployment: ERROR, Service: SYNCED }, failValidation));
  assert(!isInvalid({ Deployment: ERROR, Service: SYNCED }), "a failed write");
  assert(!isInvalid({ Certificate: ERROR, IngressGateway: ERROR, Deployment: SYNCED }), "a lost host");
  assert(!isInvalid({}), "a failure before any write");
  assert(!isInvalid({ Deployment: SYNCED }, failValidation, SYNCED), "no error is reported");
});
