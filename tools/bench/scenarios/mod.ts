import { importSiblingModules } from "../../../tests/support/modules.ts";
import type { Scenario } from "../scenario.ts";

/** Each module in this directory exports an array `scenarios`. */
export const scenarios: Scenario[] = (await importSiblingModules(import.meta.url)).flatMap(({ scenarios }) =>
  scenarios
);
