import assert from "node:assert/strict";
import * as fc from "fast-check";
import { appendHash, isDnsSubdomain } from "../../lib/kube/names.ts";
import { getProxyFromEnvironment } from "../../lib/kube/proxy.ts";
import { parseSelector } from "../../lib/kube/selectors.ts";

Deno.test("label selectors match as they do in kubectl", () => {
  const labels = { app: "web", "example.com/tier": "3", empty: "" };
  const matching = [
    "",
    "app",
    "!other",
    "!constructor",
    "app=web",
    " app == web ",
    "other!=x",
    "empty=",
    "app in (db, web),other notin (x)",
    "example.com/tier>2",
  ];
  const failing = [
    "other",
    "!app",
    "app!=web",
    "app notin (web)",
    "other in (x)",
    "app=web,empty=x",
    "example.com/tier<3",
    "app>1",
  ];
  assert.deepEqual([...matching, ...failing].filter((input) => parseSelector(input)(labels)), matching);
  for (const input of ["app in web", "a=b=c", "a,", "!a=b", "-a", "a>b", "a=b c"]) {
    assert.throws(() => parseSelector(input), /is not/, input);
  }
});

Deno.test("a hashed name is valid, respects the maximum length, and depends on its seed", async () => {
  const name = fc.stringMatching(/^[a-z0-9]{1,9}([.-][a-z0-9]{1,9}){0,12}$/);
  const property = fc.property(name, (input) => {
    const hashed = appendHash(input, input, 20);
    assert(isDnsSubdomain(hashed) && hashed.length <= 20 && hashed !== appendHash(input, `${input}x`, 20), hashed);
  });
  await fc.assert(property, { seed: 1 });
});

Deno.test("a proxy from the environment is skipped for loopback and for what NO_PROXY lists", () => {
  const env: Record<string, string> = {
    https_proxy: "proxy:3128",
    NO_PROXY: "10.96.0.0/12, Example.com,.svc,only:6443,fd00::/8",
  };
  const getProxy = (host: string) => getProxyFromEnvironment(new URL(`https://${host}`), (name) => env[name]);
  for (
    const host of [
      "127.0.0.1",
      "localhost",
      "[::1]",
      "10.96.0.1",
      "example.com",
      "api.example.com",
      "a.svc",
      "only:6443",
      "[fd00::1]",
    ]
  ) {
    assert.equal(getProxy(host), undefined, host);
  }
  for (const host of ["10.0.0.1", "notexample.com", "svc", "only"]) {
    assert.equal(getProxy(host), "http://proxy:3128", host);
  }
});
