import assert from "node:assert/strict";
import * as fc from "fast-check";
import { tryParseHostName } from "../../lib/kube/host_names.ts";

Deno.test("a host name is normalized to lower-case ASCII", () => {
  const names = {
    " Shop.Example.COM. ": "shop.example.com",
    "xn--bcher-kva.example": "xn--bcher-kva.example",
    "bücher.example": "xn--bcher-kva.example",
    "a--b.example.com": "a--b.example.com",
    "shop.xn--p1ai": "shop.xn--p1ai",
  };
  for (const [input, name] of Object.entries(names)) assert.deepEqual(tryParseHostName(input), { name });
  assert.deepEqual(tryParseHostName("*.Bücher.example", { wildcard: true }), { name: "*.xn--bcher-kva.example" });
});

Deno.test("an invalid host name is rejected with the cause", () => {
  const expectedErrors = {
    "": /empty/,
    "203.0.113.9": /IP address/,
    "[2001:db8::1]": /IP address/,
    "https://bücher.example/a": /scheme, port and path/,
    "example.com:443": /scheme, port and path/,
    "*.example.com": /wildcard/,
    "a_b.example.com": /not a DNS name/,
    "a..example.com": /not a DNS name/,
    "ü%2e.example": /not a DNS name/,
    "203.0.113.999": /is a number/,
    [`${"a".repeat(64)}.example`]: /not a DNS name/,
    ["a.".repeat(200)]: /longer than 253/,
  };
  for (const [input, expectedError] of Object.entries(expectedErrors)) {
    assert.match(tryParseHostName(input).error ?? "", expectedError, input);
  }
});

Deno.test("parsing a host name is idempotent", async () => {
  const inputs = fc.oneof(fc.domain(), fc.string({ unit: fc.constantFrom(..."aZü1.-* ") }));
  await fc.assert(
    fc.property(inputs, (input) => {
      const { name } = tryParseHostName(input, { wildcard: true });
      fc.pre(name !== undefined);
      assert.deepEqual(tryParseHostName(name, { wildcard: true }), { name });
    }),
    { seed: 13 },
  );
});
