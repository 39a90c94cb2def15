/* glibc's Thumb code reaches 16 MiB with a call. Left at the start of a larger program, the stubs of
   its indirect functions are out of that reach, and GNU ld 2.40 then drops their resolvers' Thumb
   bit: the program dies of an illegal instruction before main. This puts the stubs beside glibc. */
SECTIONS { .iplt : { *(.iplt) } } INSERT AFTER .text;
