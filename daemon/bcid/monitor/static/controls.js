// The mode buttons and the dialog for a new sitting.
import { byId, capital, show } from "./dom.js";
import { tell } from "./notice.js";
import { act, isLive, on, state } from "./socket.js";

const dialog = byId("sitting-dialog");
let sittingToEnd = null;

on(["link", "status"], ({ status }) => {
  byId("controls").disabled = !isLive();
  for (const button of byId("modes").children) button.setAttribute("aria-pressed", button.value === status?.mode);
});

for (const button of byId("modes").children) {
  button.onclick = async () => {
    // Left in focus, it would take the Enter that is meant for a label.
    button.blur();
    tell(await act({ type: "mode", mode: button.value, session: state.status.session }), `Mode: ${button.value}`);
  };
}

byId("new-sitting").onclick = () => {
  sittingToEnd = state.status.session;
  byId("new-sitting").blur();
  byId("sitting-form").reset();
  show(byId("sitting-error"));
  dialog.showModal();
};

byId("sitting-cancel").onclick = () => dialog.close();

byId("sitting-form").onsubmit = async (event) => {
  event.preventDefault();
  const profile = byId("sitting-profile").value.trim() || null;
  const error = await act({ type: "session", profile, session: sittingToEnd });
  if (error) return show(byId("sitting-error"), capital(error));
  dialog.close();
  tell(null, "A new sitting has begun");
};
