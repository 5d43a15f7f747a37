import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/vendor/"] },
  js.configs.recommended,
  { files: ["crates/**"], languageOptions: { globals: { ...globals.browser, uPlot: "readonly", preactHooks: "readonly", htm: "readonly" } } },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
];
