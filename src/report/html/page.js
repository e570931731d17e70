
// Filters and sorts, and fills the page.

const part = (id) => document.getElementById(id);
const byName = new Intl.Collator("en", { numeric: true }).compare;
const SHOW = {
  all: () => true,
  open: (e) => e.isOpen,
  closed: (e) => e.state === "closed",
  security: (e) => e.isSecurity,
  waived: (e) => e.effect === "waived",
  unobserved: (e) => e.isGap,
  clean: (e) => e.host.clean,
};
const SORT = {
  worst: (a, b) => b.rank - a.rank || b.longest - a.longest,
  longest: (a, b) => b.longest - a.longest,
  oldest: (a, b) => a.oldest - b.oldest,
  newest: (a, b) => b.newest - a.newest,
  name: () => 0,
};
let lowerTexts;

// Every word must be in the host's name or groups, or in something that the entry says.
function searcher(query) {
  const tests = query.toLowerCase().split(/\s+/).filter(Boolean).map((word) => {
    lowerTexts ??= texts.map((text) => text.toLowerCase());
    const holds = lowerTexts.map((text) => text.includes(word));
    const inHost = (host) => host.name.toLowerCase().includes(word) || host.groups.some((at) => holds[at]);
    return (host, e) => inHost(host) || (e && (e.id === word || e.words.some((at) => holds[at]) || e.details.some(([, at]) => holds[at])));
  });
  return (host, entry) => tests.every((test) => test(host, entry));
}

function sorted(items) {
  for (const item of items) {
    const windows = item.entries.filter((e) => e.isWindow);
    item.rank = highest(item.entries, (e) => e.rank);
    item.longest = highest(windows, (e) => e.least);
    item.oldest = Math.min(lowest(windows, (e) => e.start), Number.MAX_SAFE_INTEGER);
    item.newest = highest(windows, (e) => e.start);
  }
  const order = SORT[part("sort").value];
  return items.sort((a, b) => order(a, b) || byName(a.name, b.name));
}

function axisOf(entries) {
  const choice = part("span").value;
  const windows = entries.filter((e) => e.isWindow);
  if (choice === "period") return { from: Math.min(data.from, data.to - 1000), to: data.to };
  if (choice !== "all") return { from: data.to - choice * 864e5, to: data.to };
  const to = Math.max(data.to, highest(windows, (e) => e.end ?? e.lastStale));
  return { from: Math.min(data.from, to - 1000, lowest(windows, (e) => e.earliest)), to };
}

function fill(id, items, noun, draw, step, onPaper) {
  part(`${id}-count`).textContent = count(items.length, noun);
  part(id).replaceChildren(items.length ? "" : el("p", "empty", "None."));
  paged(part(id), items, draw, step, onPaper);
}

function render() {
  const [query, show] = [part("search").value.trim(), part("show").value];
  const matches = searcher(query);
  const rows = hosts
    .map((host) => ({ host, name: host.name, entries: host.entries.filter((e) => SHOW[show](e) && matches(host, e)) }))
    .filter((row) => row.entries.length > 0 || (show === "all" && matches(row.host)));
  const entries = rows.flatMap((row) => row.entries);
  const chosen = [query && `"${query}"`, show !== "all" && part("show").selectedOptions[0].text].filter(Boolean);
  part("filtered").textContent = chosen.length ? `Filtered by ${chosen.join(" and ")}: ${rows.length} of ${count(hosts.length, "host")}.` : "";

  const incidents = groupBy(entries.filter((e) => e.isFinding), (e) => e.incident || `${e.state} ${e.service}`);
  fill("incidents", sorted(incidents.map((entries) => ({ entries, name: entries[0].service }))), "incident", incident, 10, 200);
  const failed = incidents.filter(([e]) => e.state === "failed").length;
  if (failed) part("incidents-count").textContent = `${count(incidents.length - failed, "incident")} and ${count(failed, "failed service")}`;
  const axis = axisOf(entries);
  part("axis").replaceChildren(axisRow(axis));
  fill("hosts", sorted(rows), "host", (row) => hostRow(row, axis), 100, 1000);
  const gaps = groupBy(entries.filter((e) => e.isGap), (e) => `${e.state} ${e.service} ${e.reason}`);
  fill("gaps", gaps, "cause", gapRow, 10, 200);
  const clean = rows.filter((row) => row.host.clean).map((row) => row.name).sort(byName);
  fill("clean", clean, "host", (name) => el("span", "", name), 300, Infinity);
}

let typing;
part("filters").addEventListener("submit", (event) => event.preventDefault());
part("filters").addEventListener("input", (event) => {
  clearTimeout(typing);
  if (event.target.id === "search") typing = setTimeout(render, 150);
  else render();
});
addEventListener("beforeprint", () => { printing = true; render(); });
addEventListener("afterprint", () => { printing = false; render(); });

// One scan, or one moment, is too short an axis for the windows that it found.
if (data.scans <= 1 || data.from === data.to) part("span").value = "all";
render();
part("plain").remove();
document.querySelector("main").hidden = false;
