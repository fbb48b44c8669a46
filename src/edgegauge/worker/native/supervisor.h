/* Starts, pauses and resumes workers, plays their turns, and leaves none behind. */
#pragma once

_Noreturn void supervise(double silence_seconds);
