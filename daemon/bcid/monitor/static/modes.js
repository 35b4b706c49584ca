// The mode buttons.
import { byId } from "./dom.js";
import { tell } from "./notice.js";
import { act, isLive, on, state } from "./socket.js";

on(["link", "status"], ({ status }) => {
  byId("controls").disabled = !isLive();
  for (const button of byId("modes").children) button.setAttribute("aria-pressed", button.value === status?.mode);
});

for (const button of byId("modes").children) {
  button.onclick = async () => {
    // Left in focus, it would take the Enter that is meant for a label.
    button.blur();
    const { error } = await act({ type: "mode", mode: button.value, session: state.status.session });
    tell(...(error ? ["bad", error] : ["good", `Mode: ${button.value}`]));
  };
}
