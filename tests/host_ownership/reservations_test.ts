/** Tests that the queries of host ownership change nothing, and that reservations order concurrent requests. */
import assert from "node:assert/strict";
import { defineHostRule, type HostOwnership, useHostOwnership } from "../../lib/host_ownership/mod.ts";
import { type KubeObject, Service } from "../../lib/kube/mod.ts";
import { Reservations } from "../../lib/util/mod.ts";

const HOST = "web.example.com";

function buildRequester(namespace: string, day: number): KubeObject {
  const creationTimestamp = `2026-01-0${day}T00:00:00Z`;
  const metadata = { namespace, name: "web", uid: namespace, resourceVersion: "1", creationTimestamp };
  return { apiVersion: "v1", kind: "Service", metadata };
}

const [older, newer] = [buildRequester("older", 1), buildRequester("newer", 2)];

/** Returns a client of a new service instance, whose cache contains the current elements of `requesters`. */
function createClient(requesters: readonly KubeObject[]): HostOwnership {
  const rule = defineHostRule(Service, { getRequests: () => [{ host: HOST }] });
  const { service, contributions } = useHostOwnership([rule]);
  return service.createInstance(contributions)(
    { find: ({ kind }) => kind === Service ? [...requesters] : [], track() {} },
    {},
  );
}

Deno.test("decide reserves nothing, and reserveHost gives a namespace precedence over an older request", () => {
  for (const isReserved of [false, true]) {
    const requesters = [newer];
    const hosts = createClient(requesters);
    const decision = hosts.decide(newer, HOST);
    assert.equal(decision.state, "granted");
    if (isReserved) hosts.reserveHost(newer, HOST, decision);
    requesters.push(older);
    assert.equal(hosts.decide(older, HOST).state, isReserved ? "refused" : "granted");
  }
});

Deno.test("findRecordConflict reserves nothing, and reserveRecord does not replace an eligible owner", () => {
  const hosts = createClient([older, newer]);
  assert.equal(hosts.findRecordConflict(newer, HOST), undefined);
  assert.equal(hosts.findRecordConflict(older, HOST), undefined);
  hosts.reserveRecord(newer, HOST);
  hosts.reserveRecord(older, HOST);
  assert.equal(hosts.findRecordConflict(older, HOST), newer);
  assert.equal(hosts.findRecordConflict(newer, HOST), undefined);
});

Deno.test("the least recently reserved key is evicted, and getOwner does not change that order", () => {
  const reservations = new Reservations(2);
  for (const key of ["a", "b"]) reservations.reserve(key, "owner");
  assert.equal(reservations.getOwner("a"), "owner");
  reservations.reserve("c", "owner");
  reservations.release("c");
  assert.deepEqual(["a", "b", "c"].map((key) => reservations.getOwner(key)), [undefined, "owner", undefined]);
});
