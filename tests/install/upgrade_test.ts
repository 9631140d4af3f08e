/** Which installations of releases 0.1 and 0.2 keep their default name, and the upgrade step for those that do not. */
import assert from "../support/assert.ts";
import { formatRef } from "../support/api.ts";
import { getManifests, type Json } from "../support/mod.ts";
import { getFirstReleaseCommand, getReleaseCommand } from "../support/releases.ts";

const RELEASES = { "0.1": await getFirstReleaseCommand(), "0.2": await getReleaseCommand("51222ab") };
/** Every controller of release 0.1. Both releases named this list like `all`. */
const FIRST_CONTROLLERS = "--controllers=httpproxy,ingress-merge,application,ngrok,global-dns";
const SCOPES = [["--service-name=ingress/envoy"], ["--service-name=ingress/envoy", "--watch-namespace=shop"]];

const findDeployment = (objects: Json[]): Json => objects.find(({ kind }) => kind === "Deployment");

function listLeaseNames(objects: Json[]): string[] {
  return objects.flatMap(({ rules = [] }) => rules).filter(({ resources }) => resources.includes("leases"))
    .flatMap(({ resourceNames = [] }) => resourceNames).sort();
}

/** Asserts that applying `current` updates every object of `previous` in place, so that no second installation exists. */
function assertReplaces(current: Json[], previous: Json[]): void {
  const currentIds = new Set(current.map(formatRef));
  assert.deepEqual(previous.map(formatRef).filter((id) => !currentIds.has(id)), []);
  // A Deployment's selector is immutable.
  assert.deepEqual(findDeployment(current).spec.selector, findDeployment(previous).spec.selector);
}

for (const [version, command] of Object.entries(RELEASES)) {
  const options = { ignore: !command };
  const getPreviousManifests = (args: string[]): Promise<Json[]> => getManifests(args, { command: command! });

  Deno.test(`--controllers=all and a short list keep the names of release ${version}`, options, async () => {
    for (const scope of SCOPES) {
      for (const controllers of ["all", "httpproxy,application"]) {
        const args = [`--controllers=${controllers}`, ...scope];
        assertReplaces(...await Promise.all([getManifests(args), getPreviousManifests(args)]));
      }
    }
  });

  Deno.test(`a list of five controllers replaces release ${version} if --name is set`, options, async () => {
    for (const scope of SCOPES) {
      const args = [FIRST_CONTROLLERS, ...scope];
      const [renamed, previous] = await Promise.all([getManifests(args), getPreviousManifests(args)]);
      const { name } = findDeployment(previous).metadata;
      assertReplaces(await getManifests([...args, `--name=${name}`]), previous);

      // Without --name there are two installations, but they share the Leases, so each controller has one leader.
      assert.notEqual(findDeployment(renamed).metadata.name, name);
      assert.equal(listLeaseNames(renamed).length, 5);
      assert.deepEqual(listLeaseNames(renamed), listLeaseNames(previous));
    }
  });
}
