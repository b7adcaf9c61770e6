// The review page (templates/review.html). It shows one row, sends the answer to app.py, and gets the next row back.
// Users' text only ever reaches the page as textContent.
"use strict";

// An answer is a class's number, or one of these, as in diagnosis/checks/answers.py.
const UNCHECKED = -1;
const UNSURE = -2;
const NO_CLASS = -3;
const WORDS = { [UNCHECKED]: "no answer", [UNSURE]: "can't tell", [NO_CLASS]: "none of these" };
const DIGIT_KEYS = [..."1234567890"];
const MOST_CHOICES = 200;
const LISTED_AT_FIRST = 20;
const DOUBLE_CLICK_MILLISECONDS = 350;

const { classes: classNames, version, fewest_checks: fewestChecks } = JSON.parse(element("data").textContent);
// With few classes, each has a digit of its own. With many, digits and letters go to the search.
const hasManyClasses = classNames.length > DIGIT_KEYS.length;
const keyOfClass = hasManyClasses ? [] : digitKeys();
// The server gives each tab rows of its own. The id outlasts a reload.
sessionStorage.tab ||= String(Math.random());
const tabId = sessionStorage.tab;

const undoRequests = []; // for each answer, the request that takes it back
let question = null; // the row on show, or null when none is left
let choices = []; // the answers that have a button in the list
let highlighted = -1; // the place in that list which Enter chooses. At -1, Enter confirms the label.
let listedCount = LISTED_AT_FIRST;
let lastListRequest = 0;
let lastStatus = {};
let lastClickTime = -Infinity;
let isBusy = false;

function element(id) {
  return document.getElementById(id);
}

function addChild(parent, tag, text = "") {
  const node = parent.appendChild(document.createElement(tag));
  node.textContent = text;
  return node;
}

function inWords(answer) {
  return classNames[answer] ?? WORDS[answer];
}

// A class that is called 3 has the key 3. The others get the remaining digits in order.
function digitKeys() {
  const freeKeys = DIGIT_KEYS.filter((key) => !classNames.includes(key));
  return classNames.map((name) => (DIGIT_KEYS.includes(name) ? name : freeKeys.shift()));
}

// Talking to the server

// Posts the body, if there is one, and returns the server's reply. An error's message is a sentence for the person.
async function callServer(path, parameters = {}, body = null) {
  let options = {};
  if (body) options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const address = `${path}?${new URLSearchParams({ tab: tabId, ...parameters })}`;
  const response = await fetch(address, options).catch(() => {
    throw new Error("lnray review has stopped. Start it again, and open the address that it prints.");
  });
  if (response.status === 403) {
    throw new Error("This tab is from an earlier lnray review. Open the address that the running one printed.");
  }
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.error ?? "lnray review ran into an error, which its terminal shows.");
  return reply;
}

// Calls the server, and shows the row that it replies with.
// Returns null if that failed. The row then stays, so that no answer seems saved that isn't.
async function advance(path, parameters, body) {
  isBusy = true;
  try {
    const reply = await callServer(path, parameters, body);
    if (reply.question && reply.question.version !== version) {
      location.reload(); // the data has changed, and with it the numbers of the rows and the classes
      await new Promise(() => {});
    }
    const picture = await pictureOf(reply.question);
    element("error").textContent = "";
    showQuestion(reply.question, picture);
    showStatus(reply.status);
    refreshList();
    return reply;
  } catch (error) {
    element("error").textContent = `${body ? "Not saved. " : ""}${error.message} Earlier answers are safe.`;
    return null;
  } finally {
    isBusy = false;
  }
}

// A row is shown only once its picture has come, so that nobody answers it unseen.
async function pictureOf(nextQuestion) {
  if (!nextQuestion?.has_picture) return null;
  const image = Object.assign(new Image(), { src: `picture/${nextQuestion.row}`, alt: `Row ${nextQuestion.row}` });
  await image.decode().catch(() => (image.alt = "The picture could not be loaded."));
  return image;
}

async function sendAnswer(answer) {
  if (isBusy || !question) return;
  const { row, given_label } = question;
  clearSearch(); // now, since a quick typist is at the next row's class before that row comes
  const reply = await advance("answer", {}, { version, row, answer, stay: answer === UNCHECKED });
  if (!reply) return;
  undoRequests.push({ version, row, answer: reply.previous_answer, stay: true });
  showLastAnswer("Saved", { row, answer, given_label });
}

function confirmLabel() {
  if (question && question.given_label >= 0) sendAnswer(question.given_label);
}

async function undo() {
  if (isBusy || undoRequests.length === 0) return;
  clearSearch();
  const reply = await advance("answer", {}, undoRequests.at(-1));
  if (!reply) return;
  undoRequests.pop();
  showLastAnswer("Undone", reply.question);
}

// Shows an earlier row, or without one the next row.
async function goTo(row) {
  if (isBusy) return;
  clearSearch();
  if (await advance("next", row === undefined ? {} : { row })) scrollTo(0, 0);
}

async function refreshStatus() {
  try {
    const status = await callServer("status");
    const hasOtherAnswers = status.answered !== lastStatus.answered || status.notice !== lastStatus.notice;
    showStatus(status);
    if (hasOtherAnswers) refreshList();
  } catch (error) {
    element("error").textContent ||= `${error.message} Earlier answers are safe.`;
  }
}

// The findings could sway an answer, and take time to work out. So they are fetched only while they are on show.
async function refreshFindings() {
  if (!element("findings").open) return;
  const reply = await callServer("findings").catch(() => null);
  if (!reply) return;
  element("finding-list").replaceChildren();
  for (const headline of reply.headlines) addChild(element("finding-list"), "p", headline);
}

async function refreshList() {
  const thisRequest = ++lastListRequest;
  const filter = element("only-unsure").checked ? { unsure: "" } : {};
  const reply = await callServer("answers", { count: listedCount, ...filter }).catch(() => null);
  if (reply?.version === version && thisRequest === lastListRequest) showList(reply);
}

// Showing the state of the review

function showStatus(status) {
  element("rate").textContent = `${status.headline} ${status.table_headline}`;
  // The audit needs only its first few answers for a verdict. After those, it shares the page with chosen rows.
  const needed = Math.min(fewestChecks, status.audit_size);
  element("progress").textContent = `Audit: ${status.audited}${status.audited < needed ? ` of ${needed}` : ""}.`;
  element("answered").textContent = status.answered;
  element("unsure-count").textContent = status.unsure;
  if (status.notice !== lastStatus.notice) element("notice").textContent = status.notice;
  const hasOtherFindings = status.headline !== lastStatus.headline || status.changed !== lastStatus.changed;
  lastStatus = status;
  if (hasOtherFindings) refreshFindings();
}

function describe({ answer, given_label }) {
  if (answer < 0 || given_label < 0) return inWords(answer);
  return `${inWords(answer)} (${answer === given_label ? "as labelled" : `labelled ${inWords(given_label)}`})`;
}

function showLastAnswer(verb, entry) {
  element("last").textContent = `${verb}: row ${entry.row}, ${describe(entry)}`;
  element("undo").disabled = undoRequests.length === 0;
}

function showList({ entries, total }) {
  const hadFocus = document.activeElement.closest("#answers button")?.dataset.row;
  element("answers").replaceChildren();
  for (const entry of entries) {
    const button = addChild(addChild(element("answers"), "li"), "button");
    button.dataset.row = entry.row;
    if (entry.has_picture) {
      Object.assign(addChild(button, "img"), { loading: "lazy", alt: "", src: `picture/${entry.row}?small` });
    }
    const texts = addChild(button, "span");
    addChild(texts, "b", describe(entry));
    addChild(texts, "small", `Row ${entry.row} · ${entry.excerpt}`);
    onPress(button, () => {
      button.blur(); // so that Enter answers the row
      goTo(entry.row);
    });
    if (button.dataset.row === hadFocus) button.focus();
  }
  element("more").hidden = entries.length === total;
  if (!element("last").textContent && entries.length) showLastAnswer("Last answer", entries[0]);
}

// Showing a row

function showQuestion(nextQuestion, picture) {
  question = nextQuestion;
  element("work").hidden = !question;
  const isAnswered = question !== null && question.answer !== UNCHECKED;
  element("revising").hidden = !isAnswered;
  if (!question) {
    element("stage").textContent = "Every row has an answer.";
    return;
  }
  let reason = question.in_audit ? "drawn by chance" : "where a check helps most";
  if (isAnswered) reason = "answered before";
  element("stage").textContent = `Row ${question.row}, ${reason}`;
  element("work").dataset.row = question.row;
  element("standing").textContent = inWords(question.answer);

  element("picture").replaceChildren(picture ?? "");
  element("picture").hidden = !picture;
  element("cells").replaceChildren();
  for (const [name, text] of question.cells) {
    addChild(element("cells"), "dt", name);
    addChild(element("cells"), "dd", text);
  }
  element("subject").scrollTop = 0;
  element("keep").disabled = question.given_label < 0;
  element("given").textContent = classNames[question.given_label] ?? "it has none";
  element("given").title = element("given").textContent;
  showChoices();
  // An input method for Chinese or Japanese works only in a box that has the focus. On a phone, that opens a keyboard.
  if (hasManyClasses && matchMedia("(pointer: fine)").matches) element("search").focus({ preventScroll: true });
}

function clearSearch() {
  element("search").value = "";
  if (question) showChoices();
}

function showChoices() {
  const typed = element("search").value;
  const chanceOfClass = new Map(question.suggestions);
  choices = choicesFor(typed, [...chanceOfClass.keys()]).slice(0, MOST_CHOICES);
  element("choices").replaceChildren();
  for (const answer of choices) {
    const button = addChild(element("choices"), "button");
    button.tabIndex = hasManyClasses ? -1 : 0;
    if (!hasManyClasses) addChild(button, "kbd", keyOfClass[answer]);
    addChild(button, "span", inWords(answer));
    const chance = chanceOfClass.get(answer);
    if (chance >= 0.01) addChild(button, "small", `${Math.round(100 * chance)}%`);
    onPress(button, () => sendAnswer(answer));
  }
  if (!choices.length) addChild(element("choices"), "p", "No class has such a name.");
  element("choices").scrollTop = 0;
  highlight(typed.trim() ? 0 : -1);
}

function choicesFor(typed, suggestedClasses) {
  if (typed.trim()) {
    // The other answers can be typed too, but a few letters of a class's name must never choose them.
    const otherAnswers = [UNSURE, NO_CLASS].filter((answer) => folded(typed) === WORDS[answer]);
    return [...search(classNames, typed), ...otherAnswers];
  }
  return [...new Set([...(hasManyClasses ? suggestedClasses : []), ...classNames.keys()])];
}

function highlight(place) {
  const firstPlace = element("search").value.trim() ? 0 : -1;
  highlighted = Math.max(firstPlace, Math.min(place, choices.length - 1));
  const buttons = [...element("choices").querySelectorAll("button")];
  buttons.forEach((button, itsPlace) => (button.ariaCurrent = String(itsPlace === highlighted)));
  buttons[highlighted]?.scrollIntoView({ block: "nearest" });
  element("keep").ariaCurrent = String(highlighted < 0);
}

// Buttons and keys

// The second half of a double click or tap would land on the next row, so it does nothing.
function onPress(button, action) {
  button.onclick = (event) => {
    const isByPointer = event.detail > 0;
    if (isByPointer) {
      button.blur(); // Enter must confirm the next label, and not press this button again
      if (event.detail === 2 || event.timeStamp - lastClickTime < DOUBLE_CLICK_MILLISECONDS) return;
      lastClickTime = event.timeStamp;
    }
    action();
  };
}

function pressEnter() {
  if (highlighted < 0) confirmLabel();
  else if (highlighted < choices.length) sendAnswer(choices[highlighted]);
}

function pressEscape() {
  if (element("search").value || highlighted >= 0) clearSearch();
  else if (!element("revising").hidden) goTo();
}

// Returns what a key does now, or undefined if it is the browser's.
function actionOf(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key; // so that Caps Lock changes nothing
  const isTyping = element("search").value !== "";
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.shiftKey && !isTyping ? undo : undefined;
  if (event.altKey) return undefined;
  if (key === "Enter") return event.target.matches("button, a, summary") ? undefined : pressEnter;
  if (key === "Escape") return pressEscape;
  if (key === "ArrowDown") return () => highlight(highlighted + 1);
  if (key === "ArrowUp") return () => highlight(highlighted - 1);
  if (isTyping) return undefined;
  if (key === "?") return () => sendAnswer(UNSURE);
  if (key === "!") return () => sendAnswer(NO_CLASS);
  if (hasManyClasses) return key === "/" ? () => element("search").focus() : undefined;
  if (key === "n") return () => sendAnswer(NO_CLASS);
  if (key === "u") return undo;
  return keyOfClass.includes(key) ? () => sendAnswer(keyOfClass.indexOf(key)) : undefined;
}

function onKey(event) {
  const isForInputMethod = event.isComposing || event.keyCode === 229;
  if (isForInputMethod) return;
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  } else if (event.repeat && event.key === "Enter") {
    event.preventDefault(); // a key that is held would press a button for row after row
  } else if (hasManyClasses && /^(\S|Dead)$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    element("search").focus({ preventScroll: true }); // the letter then lands there
  }
}

onPress(element("keep"), confirmLabel);
onPress(element("unsure"), () => sendAnswer(UNSURE));
onPress(element("none"), () => sendAnswer(NO_CLASS));
onPress(element("take-back"), () => sendAnswer(UNCHECKED));
onPress(element("leave"), () => goTo());
onPress(element("undo"), undo);
element("more").onclick = () => {
  listedCount *= 5;
  refreshList();
};
element("findings").ontoggle = refreshFindings;
element("only-unsure").onchange = refreshList;
// After a click on the heading, Enter must still confirm the label.
element("findings").onclick = (event) => event.detail > 0 && document.activeElement.blur();
element("notice").onclick = () => (element("notice").textContent = "");
element("search").hidden = !hasManyClasses;
element("search").oninput = () => question && showChoices();
document.onkeydown = onKey;

advance("next");
setInterval(refreshStatus, 1000);
