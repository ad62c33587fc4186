// Elements are made only here, and only from text, so nothing that is shown can become markup.

/** Characters that could hide or reorder what a person is asked to approve. */
const ACTIVE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

/** @param {string} text @returns {string} */
export function inert(text) {
  return text.replaceAll("\r\n", "\n").replace(ACTIVE, (found) => `\\u{${found.charCodeAt(0).toString(16)}}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.map((child) => (typeof child === "string" ? inert(child) : child)));
  return element;
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {string} [text] @returns {SVGElement} */
export function draw(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.textContent = text;
  return element;
}

/** @param {string} id @returns {HTMLElement} */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {number} number @returns {string} */
export function figure(number) {
  return Math.round(number).toLocaleString("en");
}

/** @param {number} count @param {string} noun @returns {string} */
export function counted(count, noun) {
  return `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
}
