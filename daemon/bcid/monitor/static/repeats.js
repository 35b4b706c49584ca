// One gesture is one action, all over the page: a double click counts once, and so does a key that is held down.

function drop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

const isMovement = (key) => /^(Arrow|Page|Backspace|Delete|Tab)/.test(key);

// The second click can land on whatever the first one has moved under the pointer.
window.addEventListener("click", (event) => event.detail > 1 && drop(event), true);
window.addEventListener("keydown", (event) => event.repeat && !isMovement(event.key) && drop(event), true);
