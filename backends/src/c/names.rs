//! The names that generated C must not declare.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::RUNTIME;
use crate::structured::runtime;

const KEYWORDS: &str = "\
    alignas alignof asm auto bool break case char const constexpr continue default do double else enum extern false \
    float for goto if inline int long nullptr register restrict return short signed sizeof static static_assert struct \
    switch thread_local true typedef typeof typeof_unqual union unsigned void volatile while \
    linux unix i386 NULL offsetof unreachable kill_dependency";

/// Compilers know what these do and take, whatever a file declares.
const LIBRARY: &str = "\
    abs aligned_alloc alloca bcmp bcopy bzero calloc dcgettext dgettext execl execle execlp execv execve execvp exit \
    ffs ffsl ffsll fork fprintf fputc fputs fread free fopen fscanf fwrite getcontext gettext imaxabs index labs llabs longjmp \
    main malloc memalign memccpy memchr memcmp memmove mempcpy memset posix_memalign printf pthread_create putc putchar puts realloc rindex \
    savectx scanf setjmp siglongjmp sigsetjmp snprintf sprintf sscanf stpcpy stpncpy strcasecmp strcat strchr strcmp strcpy strcspn \
    strdup strerror strfmon strftime strlcat strlcpy strlen strncasecmp strncat strncmp strncpy strndup strnlen strpbrk strrchr strspn strstr \
    strtod strtof strtok strtol strtold strtoll strtoul strtoull strxfrm \
    vfork vfprintf vfscanf vprintf vscanf vsnprintf vsprintf vsscanf wcschr wcscmp wcslen wcsncmp wmemchr wmemcmp wmemcpy wmemmove \
    isalnum isalpha isascii isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit toascii tolower toupper \
    feclearexcept fegetenv fegetround feholdexcept feraiseexcept fesetenv fesetround fetestexcept feupdateenv";

/// And these, also with `f` or `l` after them, or `c` before.
const MATH: &str = "\
    abs acos acosh arg asin asinh atan atan2 atanh cbrt ceil conj copysign cos cosh drem erf erfc exp exp10 exp2 expm1 fabs fdim \
    finite floor fma fmax fmin fmod frexp gamma hypot ilogb imag isinf isnan j0 j1 jn ldexp lgamma llrint llround log log10 \
    log1p log2 logb lrint lround modf nan nearbyint nextafter nexttoward pow pow10 proj real remainder remquo rint round \
    roundeven scalb scalbln scalbn signbit significand sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn";

/// How the names of the runtime and of its headers start.
const PREFIXES: &str = "_ hemi_ HEMI_ va_ atomic_ ATOMIC_ memory_order FLT_ DBL_ LDBL_ DECIMAL_ INT UINT PTRDIFF_ SIZE_ SIG_ WCHAR_ WINT_";

pub(super) fn is_keyword(name: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword == name)
}

pub(super) fn is_reserved(name: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<String>> = LazyLock::new(|| {
        let forms = |stem| {
            ["", "f", "l"].into_iter().flat_map(move |end| [format!("{stem}{end}"), format!("c{stem}{end}")])
        };
        let plain = KEYWORDS.split(' ').chain(LIBRARY.split(' ')).chain(runtime::names(RUNTIME));
        plain.map(str::to_owned).chain(MATH.split(' ').flat_map(forms)).collect()
    });
    let is_type = name.ends_with("_t")
        && ["int", "uint", "size", "ptrdiff", "wchar", "max_align", "nullptr"]
            .iter()
            .any(|start| name.starts_with(start));
    is_type || WORDS.contains(name) || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix))
}
