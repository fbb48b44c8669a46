/* The entry point that the NDK's start-up object would supply. */
#include "system.h"

#ifdef __ANDROID__
int main(int count, char **arguments);

__attribute__((used)) static void start(void *stack) {
    /* Bionic reads lists of constructors and destructors from this. We have none. */
    static void *lists[8];
    __libc_init(stack, NULL, main, lists);
}

#if defined(__aarch64__)
__asm__(".globl _start\n_start:\n mov x29, #0\n mov x30, #0\n mov x0, sp\n b start\n");
#elif defined(__x86_64__)
__asm__(".globl _start\n_start:\n xor %ebp, %ebp\n mov %rsp, %rdi\n and $-16, %rsp\n call start\n");
#endif
#endif
