/* A Cortex-M program that prints as TFLite Micro's generic benchmark does. Its "operators" are
   loops of two instructions a round, so their true counts are known. */
typedef unsigned uint32_t;

#define TIMER ((volatile uint32_t *)0x40000000)
#define TICKS_A_MS 25000

static void host(int request, const void *argument) {
    register int r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void say(const char *text) { host(4, text); }

static void say_number(uint32_t number) {
    char digits[11], *first = digits + 10;
    *first = 0;
    do *--first = '0' + number % 10;
    while (number /= 10);
    say(first);
}

static void operate(const char *name, uint32_t rounds) {
    uint32_t start = TIMER[1];
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(rounds) : : "cc");
    uint32_t ticks = start - TIMER[1];
    say(name), say(" took "), say_number(ticks);
    say(" ticks ("), say_number(ticks / TICKS_A_MS), say(" ms).\n");
}

void reset(void) {
    TIMER[2] = TIMER[1] = ~0u, TIMER[0] = 1;
    say("Configured arena size = 8192\n\n");
    operate("CONV_2D", 3000000), operate("CONV_2D", 1000000), operate("RESHAPE", 2000);
    say("\n[[ Table ]]: Arena\n Total | 4096 | 100.00\nNonPersistent | 3072 | 75.00\n");
    say(" Persistent | 1024 | 25.00\n");
    host(0x18, (void *)0x20026);
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {(void *)0x20004000, reset};
