// Streams without locales, over a string or one of the sandbox's files. It stands in for
// <iostream>, <sstream>, <fstream> and <iomanip>.
#pragma once
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <iosfwd>
#include <string>
#include <string_view>
#include <unistd.h>

_LIBCPP_BEGIN_NAMESPACE_STD
using streamsize = ptrdiff_t;

class ios_base {
public:
    using openmode = int;
    enum { in = 1, out = 2, binary = 4, ate = 8, app = 16, trunc = 32 };
    enum seekdir { beg, cur, end };
    struct Style { int width = 0, precision = 6; char fill = ' ', whole = 'd', real = 'g'; bool left = false, words = false; };

    explicit operator bool() const { return !failed; }
    bool good() const { return !failed; }
    bool fail() const { return failed; }
    bool bad() const { return false; }
    bool eof() const { return ended; }
    void clear() { failed = ended = false; }
    void precision(int digits) { style.precision = digits; }
    static void sync_with_stdio(bool = true) {}

    Style style;
    bool failed = false, ended = false;
};

template <class C, class T> class basic_ios : public ios_base {};

template <class C, class T> class basic_streambuf {
public:
    int file = -1;  // else the text below
    string text;
    size_t at = 0;

    streamsize sputn(const char* data, streamsize size) { return file < 0 ? (text.append(data, size), size) : ::write(file, data, size); }
    streamsize sgetn(char* data, streamsize size) {
        if (file >= 0) return ::read(file, data, size);
        return size = at < text.size() ? text.copy(data, size, at) : 0, at += size, size;
    }
    long pubseekoff(long offset, ios_base::seekdir from, int = 0) {
        if (file >= 0) return ::lseek(file, offset, from);
        return at = offset + (from == ios_base::cur ? at : from == ios_base::end ? text.size() : 0);
    }
    long pubseekpos(long position, int = 0) { return pubseekoff(position, ios_base::beg); }
};

template <class C, class T> class basic_filebuf : public basic_streambuf<C, T> {};

struct __stream : basic_ios<char, char_traits<char>> {
    mutable basic_filebuf<char, char_traits<char>> buffer;
    auto* rdbuf() const { return &buffer; }
};

template <class C, class T> class basic_ostream : public virtual __stream {
    basic_ostream& padded(string_view text) {
        const string gap(style.width > int(text.size()) ? style.width - text.size() : 0, style.fill);
        const string whole = style.left ? string(text) + gap : gap + string(text);
        return style.width = 0, write(whole.data(), whole.size());
    }
    template <class... Values> basic_ostream& formatted(const char* format, Values... values) {
        char text[512];
        return snprintf(text, sizeof text, format, values...), padded(text);
    }

public:
    basic_ostream(int file = -1) { buffer.file = file; }
    basic_ostream& write(const char* data, streamsize size) { return buffer.sputn(data, size), *this; }
    basic_ostream& put(char letter) { return write(&letter, 1); }
    basic_ostream& flush() { return *this; }
    basic_ostream& operator<<(string_view text) { return padded(text); }
    basic_ostream& operator<<(const string& text) { return padded(text); }
    basic_ostream& operator<<(const char* text) { return padded(text); }
    basic_ostream& operator<<(char letter) { return padded({&letter, 1}); }
    basic_ostream& operator<<(signed char letter) { return *this << char(letter); }
    basic_ostream& operator<<(unsigned char letter) { return *this << char(letter); }
    basic_ostream& operator<<(bool truth) { return padded(style.words ? truth ? "true" : "false" : truth ? "1" : "0"); }
    basic_ostream& operator<<(const void* address) { return formatted("%p", address); }
    basic_ostream& operator<<(int value) { return style.whole == 'x' ? *this << unsigned(value) : *this << long(value); }
    basic_ostream& operator<<(long value) { return formatted(style.whole == 'x' ? "%lx" : "%ld", value); }
    basic_ostream& operator<<(long long value) { return *this << long(value); }
    basic_ostream& operator<<(unsigned value) { return *this << size_t(value); }
    basic_ostream& operator<<(unsigned long value) { return formatted(style.whole == 'x' ? "%lx" : "%lu", value); }
    basic_ostream& operator<<(unsigned long long value) { return *this << size_t(value); }
    basic_ostream& operator<<(float value) { return *this << double(value); }
    basic_ostream& operator<<(double value) {
        const char format[] = {'%', '.', '*', style.real, 0};
        return formatted(format, style.precision, value);
    }
    basic_ostream& operator<<(basic_ostream& (*change)(basic_ostream&)) { return change(*this); }
    template <class Change, class = decltype(declval<Change>()(declval<Style&>()))>
    basic_ostream& operator<<(Change change) { return change(style), *this; }
};

template <class C, class T> class basic_istream : public virtual __stream {
    streamsize taken = 0;

public:
    streamsize gcount() const { return taken; }
    basic_istream& read(char* data, streamsize size) {
        if ((taken = buffer.sgetn(data, size)) < size) failed = ended = true;
        return *this;
    }
    int get() { unsigned char letter; return buffer.sgetn((char*)&letter, 1) == 1 ? letter : (ended = true, EOF); }
    long tellg() { return failed ? -1 : buffer.pubseekoff(0, cur); }
    basic_istream& seekg(long offset, seekdir from = beg) { return buffer.pubseekoff(offset, from), *this; }
    basic_istream& operator>>(string& word) {
        int letter;
        while (isspace(letter = get())) {}
        for (word.clear(); letter != EOF && !isspace(letter); letter = get()) word += letter;
        return failed |= word.empty(), *this;
    }
    template <class Number, class = enable_if_t<is_arithmetic_v<Number>>> basic_istream& operator>>(Number& number) {
        string word;
        char* stop;
        *this >> word;
        if constexpr (is_integral_v<Number>) number = strtol(word.c_str(), &stop, 10);
        else number = strtod(word.c_str(), &stop);
        return failed |= stop == word.c_str(), *this;
    }
};

struct __string_stream : istream, ostream {
    __string_stream(string text = {}) { str(text); }
    string str() const { return buffer.text; }
    void str(string text) { buffer.text = text, buffer.at = 0; }
};
#define NPU_STREAM(Name, Base, ...) \
    template <class C, class T, ##__VA_ARGS__> class basic_##Name : public Base { using Own = Base; public: using Own::Own; };
NPU_STREAM(stringstream, __string_stream, class A)
NPU_STREAM(istringstream, __string_stream, class A)
NPU_STREAM(ostringstream, __string_stream, class A)

template <int MODE> struct __file_stream : istream, ostream {
    __file_stream() {}
    __file_stream(const string& path, int mode = 0) { open(path, mode); }
    ~__file_stream() { close(); }
    bool is_open() const { return buffer.file >= 0; }
    void close() { ::close(buffer.file), buffer.file = -1; }
    void open(const string& path, int mode = 0) {
        buffer.file = ::open(path.c_str(), (mode | MODE) & (out | app) ? O_CREAT | (mode & app ? O_APPEND : O_TRUNC) : O_RDONLY);
        if (!(failed = !is_open()) && mode & ate) seekg(0, end);
    }
};
NPU_STREAM(fstream, __file_stream<0>)
NPU_STREAM(ifstream, __file_stream<ios_base::in>)
NPU_STREAM(ofstream, __file_stream<ios_base::out>)

inline istream& getline(istream& source, string& line, char stop = '\n') {
    int letter;
    for (line.clear(); (letter = source.get()) != EOF && letter != stop;) line += letter;
    return source.failed |= line.empty() && letter == EOF, source;
}

inline ostream cout(1), cerr(2), clog(2);
inline ostream& endl(ostream& stream) { return stream.put('\n'); }
inline ostream& flush(ostream& stream) { return stream; }
#define NPU_STYLE(name, change) inline void name(ios_base::Style& style) { style.change; }
NPU_STYLE(hex, whole = 'x') NPU_STYLE(dec, whole = 'd') NPU_STYLE(fixed, real = 'f') NPU_STYLE(scientific, real = 'e')
NPU_STYLE(defaultfloat, real = 'g') NPU_STYLE(left, left = true) NPU_STYLE(right, left = false) NPU_STYLE(boolalpha, words = true)
inline auto setw(int width) { return [=](ios_base::Style& style) { style.width = width; }; }
inline auto setfill(char fill) { return [=](ios_base::Style& style) { style.fill = fill; }; }
inline auto setprecision(int digits) { return [=](ios_base::Style& style) { style.precision = digits; }; }
_LIBCPP_END_NAMESPACE_STD
