/*
 * A program that has closed a standard descriptor may still use it, in another thread. Whatever we
 * open or receive would take that number, and the program's output with it. So for as long as we
 * make descriptors, the closed ones are filled with a kind that fails every read and write as they
 * do.
 */
#pragma once

/* Gives a bit for each descriptor that it filled. */
unsigned int tally_vacancies_fill(void);

void tally_vacancies_restore(unsigned int filled);
