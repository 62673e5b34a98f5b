"use strict";

const byId = (id) => document.getElementById(id);
const PATIENCE = 120_000; // milliseconds to wait for an answer
let lastFiles = [];
let latest = 0;

// Strings become text nodes, so a subject's ID is never read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const id = (text) => element("span", { className: "id" }, text);
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// A rate as people say it: 0.1 is "1 in 10".
function oneIn(rate) {
  if (rate < 1e-12) return "under 1 in a trillion";
  if (rate > 2 / 3) return "over 1 in 2";
  const count = Math.round(1 / rate);
  const style = count < 1e6 ? {} : { notation: "compact", compactDisplay: "long" };
  return `1 in ${count.toLocaleString("en", { maximumSignificantDigits: 2, ...style })}`;
}

// What happened and what to do. `answer` is undefined when the body is not JSON, so not the service's.
function refusal({ status }, answer) {
  const cause = typeof answer?.detail === "string" ? `${capitalised(answer.detail)}.` : null;
  if (!cause) {
    if (status === 413) return "The proxy in front of the service refused an upload of this size (HTTP 413). Send smaller images, or ask the administrator to raise the proxy's limit.";
    if (status >= 500) return `The proxy got no answer from the service (HTTP ${status}). The service may be down or restarting: try again, then tell the administrator.`;
    return `Something other than the service answered (HTTP ${status}), such as a proxy or a sign-in page. Reload this page, then tell the administrator.`;
  }
  if (status === 401) return "The key or token is wrong, or was revoked. Check it, and enter it again at the top of the page.";
  if (status === 413) return `${cause} Send fewer or smaller images.`;
  if (status === 408 || status === 429) return `${cause} Try again in a moment.`;
  return status >= 500 ? `${cause} Tell the administrator.` : cause;
}

async function call(path, options) {
  const token = byId("token").value.trim();
  if (!token) throw new Error("Enter your key, or the service's token, at the top of the page.");
  if (/[^\x20-\x7e]/.test(token)) throw new Error("The key or token is wrong: it has a character that none has. Enter it again.");
  let response;
  try {
    response = await fetch(path, { ...options, headers: { Authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(PATIENCE) });
  } catch (error) {
    const what = error.name === "TimeoutError" ? "did not answer in two minutes" : "cannot be reached";
    throw new Error(`The service ${what}. Check your connection and that the service is running, then try again.`);
  }
  const answer = await response.json().catch(() => undefined);
  if (!response.ok || !answer) throw Object.assign(new Error(refusal(response, answer)), { status: response.status, answer });
  return answer;
}

function verdict(kind, decision, reason, rejected = "") {
  Object.assign(byId("verdict"), { hidden: false, className: kind });
  byId("decision").replaceChildren(...[decision].flat());
  byId("reason").replaceChildren(...[reason].flat());
  byId("rejected").textContent = rejected;
  byId("hint").textContent = "";
}

function bar(score, threshold, full) {
  const share = (value) => `${(100 * Math.max(value, 0)) / full}%`;
  const fill = element("i", { className: score >= threshold ? "above" : "" });
  const mark = element("b", {});
  fill.style.width = share(score);
  mark.style.left = share(threshold);
  return element("div", { className: "bar" }, fill, mark);
}

// The subjects that the decision names: one for a match, several when it is ambiguous, and otherwise none.
function named({ decision, subject, candidates, threshold }) {
  if (decision === "ambiguous") return candidates.filter(({ score }) => score >= threshold).map((one) => one.subject);
  return decision === "match" ? [subject] : [];
}

function showVerdict(found) {
  const cause = found.error && `${found.error}${found.code ? ` (code: ${found.code})` : ""}`;
  if (found.decision === "error") return verdict("error", "Image rejected", found.probe ? [id(found.probe), `: ${cause}`] : cause);
  const rejected = cause ? `Left out: ${cause}` : "";
  if (!found.candidates.length) return verdict("no_match", "No match", "The gallery is empty.", rejected);
  const names = named(found).flatMap((subject, at) => (at ? [" or ", id(subject)] : [id(subject)]));
  const [title, advice] = {
    match: [["Match: ", ...names], ""],
    ambiguous: [["Ambiguous: ", ...names], " More than one subject fits, so none is chosen. Confirm the person in another way."],
    no_match: ["No match", ""],
  }[found.decision];
  const figures = `best score ${found.candidates[0].score.toFixed(1)}, threshold ${found.threshold.toFixed(1)}, quality ${found.quality.toFixed(2)}`;
  verdict(found.decision, title, [id(found.probe), `: ${figures}.${advice}`], rejected);
}

function showCandidates(found, overlays) {
  const { candidates, threshold } = found;
  const people = named(found);
  const parts = Object.keys(candidates[0].parts);
  const full = 1.05 * Math.max(candidates[0].score, threshold);

  function showAlignment(rank) {
    byId("candidates").querySelectorAll("button").forEach((button, at) => (button.ariaPressed = at === rank));
    byId("shown").textContent = candidates[rank].subject;
    byId("caution").textContent = people.includes(candidates[rank].subject) ? "" : ", who is not a match";
    byId("overlay").src = overlays[rank];
    byId("alignment").hidden = false;
  }

  function row(candidate, rank) {
    const name = candidate.instance ? `${candidate.subject} (${candidate.instance})` : candidate.subject;
    const cells = [
      rank + 1,
      overlays[rank] ? element("button", { onclick: () => showAlignment(rank), title: "Show the alignment" }, name) : name,
      candidate.score.toFixed(1),
      bar(candidate.score, threshold, full),
      oneIn(candidate.fmr),
      ...parts.map((part) => candidate.parts[part]?.toFixed(2) ?? "-"),
    ];
    const className = people.includes(candidate.subject) ? "named" : "";
    return element("tr", { className }, ...cells.map((cell) => element("td", {}, cell)));
  }

  const heading = (text, colSpan = 1) => element("th", { colSpan }, text);
  byId("listed").textContent = people.length ? "Candidates" : "Nearest subjects, none of them a match";
  byId("headings").replaceChildren(
    heading("Rank"),
    heading("Subject"),
    heading("Score against the threshold", 2),
    heading("False-match rate"),
    ...parts.map((part) => heading(capitalised(part.replaceAll("_", " ")))),
  );
  byId("candidates").replaceChildren(...candidates.map(row));
  byId("found").hidden = false;
  byId("alignment").hidden = true;
  if (people.length && overlays.length) showAlignment(0);
}

function show({ identification: found, stages = {}, overlays = [], hint }) {
  const figure = ([title, src]) => element("figure", {}, element("img", { src, alt: title }), element("figcaption", {}, title));
  byId("stages").replaceChildren(...Object.entries(stages).map(figure));
  showVerdict(found);
  byId("hint").textContent = hint ?? "";
  if (found.candidates.length) showCandidates(found, overlays);
}

// A search key may see no pictures, so it gets the decision and the candidates alone.
async function search(body) {
  try {
    return await call("v1/explain", { method: "POST", body });
  } catch (error) {
    if (error.status !== 403) throw error;
  }
  const hint = "This key may search, and may not see pictures.";
  try {
    return { identification: await call("v1/identify", { method: "POST", body }), hint };
  } catch (error) {
    if (!error.answer?.code) throw error;
    return { identification: { decision: "error", error: error.answer.detail, code: error.answer.code, candidates: [] }, hint };
  }
}

// Several files are one search.
async function review(files) {
  if (!files.length) return;
  lastFiles = files;
  const turn = ++latest; // a slow answer must not replace a later capture's
  byId("stages").replaceChildren();
  byId("found").hidden = true;
  verdict("", "Searching", files.map((file) => file.name).join(", "));
  try {
    const body = new FormData();
    for (const file of files) body.append("image", await contents(file), file.name);
    const [answer, info] = await Promise.all([search(body), call("v1/info")]);
    if (turn !== latest) return;
    byId("gallery").textContent = `${info.modality}: ${info.subjects.toLocaleString("en")} subjects, ${info.templates.toLocaleString("en")} templates`;
    show(answer);
  } catch (error) {
    if (turn === latest) verdict("error", "Not searched", error.message);
  }
}

// Read before it is sent, or a dropped folder would fail in the same way as a service that is down.
async function contents(file) {
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    throw new Error(`${file.name} cannot be read. If it is a folder, drop the images in it.`);
  }
}

byId("token").onchange = () => review(lastFiles);
byId("file").onchange = ({ target }) => {
  review([...target.files]);
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  review([...event.dataTransfer.files]);
};
