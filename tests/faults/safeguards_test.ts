/** The safeguard checks edit the bundle by pattern, so a change of the source can invalidate them. */
import { join } from "node:path";
import { findDetectingCase, removeSafeguard, SAFEGUARDS } from "../../tools/faults/safeguards.ts";
import assert from "../support/assert.ts";
import { buildBundle } from "../support/bundle.ts";
import { createTempDir } from "../support/mod.ts";

Deno.test("each safeguard has one detecting case, and patterns that match the bundle exactly once", async (context) => {
  await using directory = createTempDir();
  const bundlePath = join(directory.path, "portico.js");
  await buildBundle(bundlePath);
  const bundle = await Deno.readTextFile(bundlePath);
  for (const safeguard of SAFEGUARDS) {
    await context.step(safeguard.name, () => {
      assert(findDetectingCase(safeguard));
      assert(removeSafeguard(bundle, safeguard) !== bundle);
    });
  }
});
