#pragma once

/* Gives three times the number. */
long signs(long number);

void no_landing_pad(void);
