import "./repeats.js";
import "./header.js";
import "./modes.js";
import "./session-dialog.js";
import "./session-banner.js";
import "./tiles.js";
import "./traces.js";
import "./channels.js";
import "./prediction.js";
import "./gate.js";
import "./log.js";
import "./queue.js";
import { connect } from "./socket.js";

connect();
