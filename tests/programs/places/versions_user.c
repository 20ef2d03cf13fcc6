/* Calls the old version twice and the new one three times. */
int answer(int n);
int first_answer(int n);

__asm__(".symver first_answer, answer@V1");

int main(void)
{
	return !(first_answer(1) && first_answer(2) && answer(1) && answer(2) && answer(3));
}
