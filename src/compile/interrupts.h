// Lets Ctrl-C stop a long compilation.
#pragma once

namespace tegula {

// `check` throws to stop the compilation of the thread that calls it. Set it before any thread compiles.
void setInterruptCheck(void (*check)());

// Call between steps of work that can be done again from its start. It is cheap enough for any loop.
void pollInterrupts();

}  // namespace tegula
