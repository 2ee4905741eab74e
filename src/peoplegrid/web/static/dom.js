// Finding and filling elements. Users' text only ever becomes a text node.

/** @typedef {Node | string | false | null | undefined} Content */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** An input, a list or a button. @param {string} id */
export const control = (id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fill an element, and hide it when there is nothing to say. @param {string} id @param {...Content} content */
export function say(id, ...content) {
  const said = /** @type {(Node | string)[]} */ (content.filter(Boolean));
  byId(id).replaceChildren(...said);
  byId(id).hidden = !said.length;
}

/** @param {string} id @param {string[][]} options Each is a value, and its text if that differs. */
export function offer(id, options) {
  byId(id).replaceChildren(...options.map(([value, text]) => new Option(text ?? value, value)));
}
