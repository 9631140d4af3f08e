import assert from "node:assert/strict";
import { existsSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { FLAGS_PAGE, formatFlagsPage } from "../../tools/generators/flags.ts";
import { getProjectPath } from "../support/project.ts";

Deno.test("the flag reference is what `deno task docs` writes", () => {
  assert.equal(Deno.readTextFileSync(FLAGS_PAGE), formatFlagsPage());
});

Deno.test("every link in the manual leads to a file, and to a heading if it names one", () => {
  const pages = ["", "docs"].map(getProjectPath).flatMap((directory) =>
    readdirSync(directory).filter((name) => name.endsWith(".md")).map((name) => join(directory, name))
  );
  const listAnchors = (path: string) =>
    Array.from(
      Deno.readTextFileSync(path).matchAll(/^#+ (.*)/gm),
      ([, title]) => title!.toLowerCase().replace(/[^\w -]/g, "").replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    Array.from(Deno.readTextFileSync(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)).filter(
      ([, file, anchor]) => {
        const target = file ? join(dirname(page), file) : page;
        return !existsSync(target) || (anchor && !listAnchors(target).includes(anchor));
      },
    ).map(([link]) => `${page}: ${link}`)
  );
  assert.deepEqual(broken, []);
});
