// Everything from an entry reaches the page through these, and so stays text.

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (value) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter((child) => child !== null && child !== undefined));
  return made;
}

const byId = (id) => document.getElementById(id);
const percent = (value) => (100 * value).toFixed(1).replace("-0.0", "0.0");
const mark = (text, warn) => element("span", { class: warn ? "mark warn" : "mark" }, text);
const terms = (pairs) => pairs.map(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]);
const cellOf = (attack, method) => (Object.hasOwn(attack.cells, method) ? attack.cells[method] : null);
