import js from "@eslint/js";

/** The properties that would parse text as HTML. */
const MARKUP = /^(innerHTML|outerHTML|insertAdjacentHTML|write)$/;

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the globals of browsers and of Node, and reports what is undefined.
      "no-undef": "off",
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-eval": "error",
      "no-restricted-syntax": [
        "error",
        { selector: `MemberExpression[property.name=${MARKUP}]`, message: "Names from a profile must stay text." },
      ],
    },
  },
];
