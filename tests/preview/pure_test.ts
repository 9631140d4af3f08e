import assert from "../support/assert.ts";
import { Gateway } from "../../controllers/skiperator/routers/istio/kinds.ts";
import * as fc from "fast-check";
import { Certificate, Deployment, Ingress, NetworkPolicy, Secret, Service } from "../../lib/kube/mod.ts";
import { getImpacts } from "../../lib/preview/impacts.ts";
import { toDisplayObject } from "../../lib/preview/masking.ts";
import { applyServerSide } from "../../lib/fake_apiserver/server_side_apply.ts";
import { applySchema } from "../../lib/fake_apiserver/structural_schema.ts";
import { type Json, test } from "../support/mod.ts";

const buildObject = (body: Json, metadata?: Json): Json => ({ metadata: { name: "a", ...metadata }, ...body });
const buildApplier = (manager: string) => ({ manager, operation: "Apply" });

test("an apply sets exactly the applied fields, keeps another manager's fields, and is idempotent", async () => {
  const key = fc.constantFrom("a", "b", "constructor", "__proto__");
  const arbitraryRecord = (value: fc.Arbitrary<Json>) =>
    fc.array(fc.tuple(key, value), { minLength: 1 }).map(Object.fromEntries);
  const spec = arbitraryRecord(fc.oneof(fc.nat(2), fc.array(fc.nat(2)), arbitraryRecord(fc.nat(2))));
  await fc.assert(
    fc.property(spec, spec, (first, second) => {
      let state = applyServerSide(undefined, [], { spec: { theirs: 1 } }, buildApplier("other"));
      const applySpec = (spec: Json) =>
        state = applyServerSide(state.content, state.managedFields, { spec }, buildApplier("portico"));
      applySpec(first);
      const once = applySpec(second);
      assert.deepEqual(once.content, { spec: { ...second, theirs: 1 } });
      assert.deepEqual(applySpec(second), once);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test("defaults are set only below fields that are present, and a null counts as absent", () => {
  const probe = { type: "object", properties: { period: { type: "integer", default: 10 } } };
  const schema = { type: "object", properties: { on: { type: "boolean", default: true }, a: probe, b: probe } };
  assert.deepEqual(applySchema(schema, { on: null, a: {} }, []), { on: true, a: { period: 10 } });
});

test("a mask states whether a secret changed, and hides copies in annotations", () => {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "hunter2", "copy": '{"b":"hunter2"}' };
  const displayed: Json = toDisplayObject(
    Secret,
    buildObject({ data: { a: "1", b: "hunter2" } }, { annotations }),
    buildObject({ data: { a: "1", b: "2" } }),
  );
  assert.deepEqual(displayed.data, { a: "(masked)", b: "(masked, changed)" });
  assert.deepEqual(displayed.metadata.annotations, { copy: "(masked)" });
});

test("an impact is reported only for a change that has a side effect", () => {
  const rules = [{ host: "a.example.com" }];
  const internal = { annotations: { "alb.ingress.kubernetes.io/scheme": "internal" } };
  const issued = { annotations: { "cert-manager.io/cluster-issuer": "ca" } };
  const buildTlsIngress = (...hosts: string[]) => buildObject({ spec: { tls: [{ secretName: "s", hosts }] } }, issued);
  const buildWithSpec = (spec: Json, metadata?: Json) => buildObject({ spec }, metadata);
  const address = { annotations: { "kubernetes.io/ingress.global-static-ip-name": "shop" } };
  const buildEgressPolicy = (...egress: Json[]) => buildWithSpec({ policyTypes: ["Egress"], egress });
  const ports = [{ port: 80, nodePort: 30080 }];
  const cases: [Json, Json, Json, string[]][] = [
    [Ingress, buildWithSpec({}, address), buildWithSpec({}), ["changes a load balancer's address"]],
    [Service, undefined, buildWithSpec({ type: "ClusterIP" }), []],
    [
      Service,
      buildWithSpec({ ports: [{ port: 80 }] }),
      buildWithSpec({ ports: [{ port: 80, protocol: "TCP" }, { port: 81 }] }),
      [],
    ],
    [Service, buildWithSpec({ type: "LoadBalancer" }), undefined, ["deletes a load balancer"]],
    [Service, buildWithSpec({ type: "NodePort", ports }), buildWithSpec({ type: "ClusterIP", ports }), [
      "closes a port",
    ]],
    [Service, buildWithSpec({ selector: { a: "1" } }), buildWithSpec({ selector: { a: "2" } }), ["selects other pods"]],
    [Gateway, undefined, buildWithSpec({ selector: { a: "1" } }), []],
    [Gateway, buildWithSpec({ selector: { a: "1" } }), buildWithSpec({ selector: { a: "2" } }), [
      "moves a host to another gateway",
    ]],
    [NetworkPolicy, buildEgressPolicy(), buildWithSpec({ policyTypes: ["Ingress", "Egress"] }), []],
    [NetworkPolicy, undefined, buildEgressPolicy(), ["restricts egress"]],
    [NetworkPolicy, buildEgressPolicy({ to: [] }), buildEgressPolicy(), ["changes an egress restriction"]],
    [NetworkPolicy, buildEgressPolicy(), undefined, ["lifts an egress restriction"]],
    [NetworkPolicy, buildWithSpec({ policyTypes: ["Ingress"] }), undefined, ["lifts an ingress restriction"]],
    [Deployment, buildWithSpec({ replicas: 1, template: {} }), buildWithSpec({ replicas: 2, template: {} }), []],
    [Deployment, buildWithSpec({ template: {} }), buildWithSpec({ template: { metadata: { labels: { a: "b" } } } }), [
      "restarts pods",
    ]],
    [Deployment, buildWithSpec({}), undefined, ["stops pods"]],
    [Certificate, buildWithSpec({ dnsNames: ["a"] }), buildWithSpec({ dnsNames: ["a"], revisionHistoryLimit: 1 }), []],
    [Certificate, buildWithSpec({ dnsNames: ["a"] }), buildWithSpec({ dnsNames: ["b"] }), ["re-issues a certificate"]],
    [Ingress, buildWithSpec({}), buildWithSpec({ rules }), []],
    [Ingress, buildWithSpec({ rules }), buildWithSpec({}), ["takes a host off its load balancer"]],
    [Ingress, buildWithSpec({ ingressClassName: "a" }), buildWithSpec({ ingressClassName: "b" }), [
      "replaces a load balancer",
    ]],
    [Ingress, buildWithSpec({}), buildWithSpec({}, internal), ["replaces a load balancer"]],
    [Ingress, buildTlsIngress("a"), buildTlsIngress("a", "b"), ["re-issues a certificate"]],
    [Ingress, buildWithSpec({}), undefined, ["deletes a load balancer"]],
  ];
  for (const [kind, before, after, impacts] of cases) assert.deepEqual(getImpacts(kind, before, after), impacts);
});
