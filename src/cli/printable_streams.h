#pragma once

namespace singa::cli {

/// From now on, all that goes to stdout and stderr passes through Printable. So no name in a user's
/// file, and no generated text, can steer the terminal or spoil a log, whoever prints it. What must
/// arrive as it is, such as the progress bar, is written to the file descriptor instead.
void MakeStreamsPrintable();

/// Lets stdout pass unchanged from now on, unless it is a terminal. This is for cells of a user's
/// table, which the next program must get as they were.
void PassDataUnchanged();

/// Writes out what stdout still holds. Returns false if any of the output has been lost.
bool FinishOutput();

}  // namespace singa::cli
