import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["checks/*.js"], languageOptions: { globals: globals.node } },
  {
    files: ["crates/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property })),
      ],
    },
  },
];
